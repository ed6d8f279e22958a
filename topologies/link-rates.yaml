# FlowComb's Table 1: the full-size sort under default routing, at four link rates.

extends: fig2-paper

sweep:
  defaults.link.rate: [100Mbit, 50Mbit, 25Mbit, 10Mbit]
  routing: [default]
