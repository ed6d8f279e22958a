# FlowComb's Table 1: the full-size sort under default routing, at four link rates.

extends: fig2-paper

sweep:
  defaults.link.rate, speed: [[100Mbit, 7], [50Mbit, 7], [25Mbit, 9], [10Mbit, 20]]
  routing: [default]
