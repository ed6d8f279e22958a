extends: base.yaml
sweep:
  defaults.link.rate: [10Mbit, 20Mbit]
  routing: [default, predictive]
  seed: [1, 2]
expect:
  - {time_below: 1min}
