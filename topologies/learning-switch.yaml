# A controller of your own beside a built-in routing. The lab starts it on its own loopback, and stops it.
#
#   pip install os-ken==3.1.1
#   testbed init learning-switch
#   testbed compare learning-switch.yaml

topology: tree,2,2

defaults:
  link: {rate: 50Mbit}

routings:
  learning: {controller: osken-manager learning_switch.py}

routing: learning

workload:
  sort: {size: 32MB, block: 2MB}

sweep:
  routing: [default, learning]
