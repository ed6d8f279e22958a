# Three routers in a triangle find their routes by OSPF. It needs BIRD, from the package bird2.
#
#   testbed up ospf
#   testbed trace h1 h2                  through r1 and r3
#   testbed link r1 r3 down
#   testbed trace h1 h2                  a few seconds later, through r2 as well
#   testbed exec r1 -- ip route

hosts:
  h1: {ip: 10.0.1.2/24, gateway: 10.0.1.1}
  h2: {ip: 10.0.3.2/24, gateway: 10.0.3.1}
  # A router has one address for each of its links, in their order. Only OSPF gives it routes.
  r1: {router: true, routes: none, ip: [10.0.1.1/24, 10.12.0.1/24, 10.13.0.1/24]}
  r2: {router: true, routes: none, ip: [10.12.0.2/24, 10.23.0.2/24]}
  r3: {router: true, routes: none, ip: [10.0.3.1/24, 10.13.0.3/24, 10.23.0.3/24]}

links:
  - [h1, r1]
  - [h2, r3]
  - [r1, r2]
  - [r1, r3]
  - [r2, r3]

services:
  bird:
    hosts: [r1..r3]
    run: bird -f -c "$TESTBED_FILES/bird.conf" -s "$TESTBED_DISK/bird"
    # A router is ready once it knows the way to both hosts.
    ready: {command: ip route get 10.0.1.2 && ip route get 10.0.3.2}

files:
  bird.conf: |
    log stderr all;
    protocol device {}
    protocol kernel { ipv4 { export all; }; }
    protocol ospf v2 {
      area 0 { interface "*" { type ptp; hello 1; dead 4; }; };
    }
