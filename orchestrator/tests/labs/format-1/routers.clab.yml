name: pair
topology:
  nodes:
    a: {kind: linux}
    b: {kind: linux}
    middle: {kind: bridge}
  links:
    - endpoints: ["a:eth1", "middle:eth1"]
    - endpoints: ["b:eth1", "middle:eth2"]
