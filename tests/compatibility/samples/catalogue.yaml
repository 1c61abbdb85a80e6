version: 1
cards:
  Capped:
    like: H100
    aliases: [capped-h100]
    power: {value: 600 W, source: our cap}
    bus_bandwidth: 400 GB/s both ways
