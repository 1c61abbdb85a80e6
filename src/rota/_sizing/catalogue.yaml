# Rota's own catalogue. docs/reference/sizing.md describes the format. A figure that no source gives is left out.
# Vendors write GB for a card's memory but count it in powers of 1,024, so it stands here as GiB.
version: 1

sources:
  ml-engineering: "Stas Bekman's Machine Learning Engineering, which cites the vendors: github.com/stas00/ml-engineering"
  pc2: "Paderborn PC2's manual for its A100 40GB nodes: upb-pc2.atlassian.net/wiki/spaces/PC2DOK/pages/1900609"
  verda: "Verda's table of Blackwell specifications: verda.com/blog/gb300-nvl72-architecture"
  lockwood: "Glenn Lockwood's notes on B300: glennklockwood.com/garden/processors/B300"
  introl: "Introl, quoting Supermicro: introl.com/blog/why-nvidia-gb300-nvl72-blackwell-ultra-matters"
  dgx-a100: "NVIDIA's DGX A100 user guide, at second hand: docs.nvidia.com/dgx/dgxa100-user-guide"
  geektopia: "The press: geektopia.es/es/technology/2020/05/14/noticias"
  dgx-h100: "NVIDIA's DGX H100/H200 user guide, at second hand: docs.nvidia.com/dgx/dgxh100-user-guide"
  dgx-b200: "NVIDIA's DGX B200 user guide: docs.nvidia.com/dgx/dgxb200-user-guide"
  dgx-gb200: "NVIDIA's DGX GB200 user guide: docs.nvidia.com/dgx/dgxgb200-user-guide/hardware.html"
  superpod-h100: "NVIDIA's DGX SuperPOD reference architecture for H100"
  superpod-b300: "NVIDIA's DGX SuperPOD reference architecture for B300 with XDR InfiniBand"
  kedios: "Kedios's report on a farm of HGX B300 nodes: neocloud.kedios.io/planning-summary-reports"
  daily-scout: "The press, quoting NVIDIA: thedailyscout.com/s/mS-qfkbCluI"
  yahoo: "The press: sg.news.yahoo.com/nvidias-exaflop-supercomputer-rack-looks-142212690.html"
  yobitel: "Yobitel's page on Quantum-2: yobitel.com/knowledge-base/nvidia-quantum-2"
  nca-guide: "A study guide for NVIDIA's NCA-AIIO: ziash.github.io/nvidia-nca-aiio-study-guide"
  narval: "The manual of the Narval cluster: docs.computecanada.ca/wiki/Narval"
  flagperf: "FlagPerf's benchmarks and third parties' notes, not MetaX's own: github.com/FlagOpen/FlagPerf"
  metax-notes: "Third parties' unattributed notes, which MetaX has not confirmed"
  as-tested: "A third party's published test of servers with these adapters"

cards:
  A100-SXM-40GB:
    aliases: [A100-40GB, A100-SXM4-40GB]
    like: A100-SXM-80GB
    source: pc2
    memory: 40 GiB
    memory_bandwidth: 1555 GB/s
    matmul: {value: 271.2 TFLOP/s, source: ml-engineering, note: measured on the 80 GB card}
  A100-SXM-80GB:
    aliases: [A100, A100-80GB, A100-SXM, A100-SXM4-80GB]
    source: ml-engineering
    bf16: 312 TFLOP/s
    matmul: 271.2 TFLOP/s
    memory: 80 GiB
    memory_bandwidth: 2000 GB/s
    power: 400 W
    bus: NVLink 3
    bus_kind: switched
    bus_bandwidth: 600 GB/s both ways
    bus_cards: 8
    node: {value: DGX-A100, source: dgx-a100}
  A100-PCIe-80GB:
    aliases: [A100-PCIe, A100-80GB-PCIe]
    source: ml-engineering
    note: With no NVLink bridge.
    bf16: 312 TFLOP/s
    matmul: 252.9 TFLOP/s
    memory: 80 GiB
    memory_bandwidth: 1940 GB/s
    power: 300 W
    bus: PCIe 4 x16
    bus_kind: pcie
    bus_bandwidth: 31 GB/s each way
  L40S:
    source: ml-engineering
    bf16: 362 TFLOP/s
    memory: {value: 48 GB, note: "taken in powers of 1,000, the cautious reading"}
    memory_bandwidth: 860 GB/s
    power: 350 W
    bus: PCIe 4 x16
    bus_kind: pcie
    bus_bandwidth: 31 GB/s each way
  H100-SXM:
    aliases: [H100, H100-80GB, H100-SXM5, H100-SXM-80GB, H100-SXM5-80GB, H100-80GB-HBM3]
    source: ml-engineering
    bf16: 989 TFLOP/s
    matmul: 794.5 TFLOP/s
    memory: 80 GiB
    memory_bandwidth: 3350 GB/s
    power: 700 W
    bus: NVLink 4
    bus_kind: switched
    bus_bandwidth: 900 GB/s both ways
    bus_cards: 8
    node: {value: DGX-H100, source: dgx-h100}
  H100-PCIe:
    aliases: [H100-PCIe-80GB]
    source: ml-engineering
    note: With no NVLink bridge.
    bf16: 756 TFLOP/s
    memory: 80 GiB
    memory_bandwidth: 2000 GB/s
    power: 350 W
    bus: PCIe 5 x16
    bus_kind: pcie
    bus_bandwidth: 63 GB/s each way
  H200-SXM:
    aliases: [H200, H200-141GB]
    like: H100-SXM
    source: ml-engineering
    matmul: {value: 794.5 TFLOP/s, note: "measured on H100, which has the same processor"}
    memory: 141 GiB
    memory_bandwidth: 4800 GB/s
    node: {value: DGX-H200, source: dgx-h100}
  B200:
    aliases: [B200-SXM]
    source: ml-engineering
    bf16: 2250 TFLOP/s
    matmul: 1745 TFLOP/s
    memory: 180 GiB
    memory_bandwidth: 8000 GB/s
    power: 1000 W
    bus: NVLink 5
    bus_kind: switched
    bus_bandwidth: 1800 GB/s both ways
    bus_cards: 8
    node: {value: DGX-B200, source: dgx-b200}
  B300:
    aliases: [B300-SXM]
    like: B200
    source: ml-engineering
    matmul: 1769 TFLOP/s
    memory: {value: 270 GiB, source: verda, note: "in a node of 8; the chip is advertised with 288"}
    power: {value: 1100 W, source: verda}
    node: {value: DGX-B300, source: superpod-b300}
  GB200-NVL72:
    aliases: [GB200]
    source: ml-engineering
    bf16: 2500 TFLOP/s
    matmul: 1822 TFLOP/s
    memory: 186 GiB
    memory_bandwidth: 8000 GB/s
    power: 1200 W
    bus: NVLink 5
    bus_kind: switched
    bus_bandwidth: 1800 GB/s both ways
    bus_cards: 72
    node: {value: GB200-tray, source: dgx-gb200}
  GB300-NVL72:
    aliases: [GB300]
    source: ml-engineering
    bf16: 2500 TFLOP/s
    memory: {value: 279 GiB, source: verda, note: the chip is advertised with 288}
    memory_bandwidth: {value: 8000 GB/s, source: verda}
    power: 1400 W
    bus: NVLink 5
    bus_kind: switched
    bus_bandwidth: 1800 GB/s both ways
    bus_cards: 72
    node: {value: GB300-tray, source: introl}
  MI300X:
    source: ml-engineering
    bf16: 1307 TFLOP/s
    matmul: 668.4 TFLOP/s
    memory: 192 GiB
    memory_bandwidth: 5300 GB/s
    power: 750 W
    bus: xGMI
    bus_kind: mesh
    bus_bandwidth: {value: 896 GB/s both ways, note: over all 7 links}
    bus_cards: 8
    node: MI300X-platform
  MetaX-C500:
    aliases: [C500, MXC500]
    source: metax-notes
    note: >-
      MetaX's figures are unconfirmed. Third parties give 240 or 280 TFLOP/s and 256 or 384 GB/s for MetaXLink, with
      no direction, so neither is listed.
    memory: {value: 64 GiB, source: flagperf}
    memory_bandwidth: 1800 GB/s
    bus: MetaXLink
    bus_kind: {value: mesh, note: by a bridge card}
    bus_cards: {value: 4, note: a bridge links 2 or 4 cards}
  MetaX-C550:
    aliases: [C550, MXC550]
    source: flagperf
    note: MetaX's figures are unconfirmed, and it publishes no bandwidth for MetaXLink.
    matmul: 269.34 TFLOP/s
    memory: 64 GiB
    memory_bandwidth: {value: 1800 GB/s, note: "1,390 to 1,480 GB/s were measured"}
    power: 450 W
    bus: MetaXLink
    bus_kind: {value: mesh, note: of 7 ports}
    bus_cards: 8
    node: C550-node
  MetaX-C600:
    aliases: [C600, MXC600]
    source: metax-notes
    note: MetaX's figures are unconfirmed, and it publishes no bandwidth for MetaXLink.
    memory: 144 GiB
    memory_bandwidth: 3350 GB/s
    power: 1000 W
    bus: MetaXLink

nodes:
  DGX-A100:
    source: dgx-a100
    cards: 8
    adapter: ConnectX-6
    adapters: 8
    power: 6.5 kW
    rack_units: {value: 6, source: geektopia, note: 26.4 cm}
    cooling: air
  DGX-H100:
    source: dgx-h100
    cards: 8
    adapter: {value: ConnectX-7, source: superpod-h100}
    adapters: {value: 8, source: superpod-h100}
    power: 10.2 kW
    rack_units: 8
    cooling: air
  DGX-H200:
    like: DGX-H100
  DGX-B200:
    source: dgx-b200
    cards: 8
    adapter: ConnectX-7
    adapters: 8
    power: {value: 14.3 kW, source: daily-scout}
    rack_units: 10
    cooling: air
  DGX-B300:
    source: superpod-b300
    cards: 8
    adapter: ConnectX-8
    adapters: 8
    power: {value: 14.5 kW, source: daily-scout}
    cooling: {value: air, source: kedios, note: of another maker's node with the same board}
  GB200-tray:
    source: dgx-gb200
    cards: 4
    adapter: ConnectX-7
    adapters: 4
    rack_units: 1
    cooling: liquid
    rack_nodes: 18
    rack_power: {value: 120 kW, source: yahoo}
  GB300-tray:
    source: introl
    cards: 4
    adapter: {value: ConnectX-8, source: lockwood}
    adapters: {value: 4, source: lockwood}
    cooling: liquid
    rack_nodes: 18
    rack_power: {value: 132 kW, note: what its power shelves deliver; it draws about 120 kW}
  MI300X-platform:
    source: ml-engineering
    note: Built by several makers, so its power and adapters are theirs to say.
    cards: 8
  C550-node:
    source: flagperf
    cards: 8

adapters:
  ConnectX-6: {aliases: [CX6], source: dgx-a100, protocols: [infiniband, roce, ethernet], speed: 200 Gb/s}
  ConnectX-7: {aliases: [CX7], source: ml-engineering, protocols: [infiniband, roce, ethernet], speed: 400 Gb/s}
  ConnectX-8: {aliases: [CX8], source: ml-engineering, protocols: [infiniband, roce, ethernet], speed: 800 Gb/s}
  BCM57508: {source: as-tested, protocols: [roce, ethernet], speed: 100 Gb/s}
  BCM57414: {source: as-tested, protocols: [ethernet], speed: {value: 10 Gb/s, note: as tested}}

switches:
  QM8700:
    aliases: [QM8790]
    source: narval
    protocol: infiniband
    ports: 40
    speed: 200 Gb/s
  QM9700:
    aliases: [QM9790, Quantum-2]
    source: superpod-h100
    protocol: infiniband
    ports: 64
    speed: 400 Gb/s
    sharp: {value: true, source: yobitel}
    rack_units: {value: 1, source: yobitel}
  Q3400-RA:
    aliases: [Q3400, Quantum-X800]
    source: nca-guide
    protocol: infiniband
    ports: 144
    speed: 800 Gb/s
    sharp: true
  SN5600: {source: ml-engineering, protocol: ethernet, ports: 64, speed: 800 Gb/s, rack_units: 2}
  SN5400: {source: ml-engineering, protocol: ethernet, ports: 64, speed: 400 Gb/s, rack_units: 2}
  SN4600C: {source: superpod-h100, protocol: ethernet, ports: 64, speed: 100 Gb/s}
  SN2201: {source: superpod-h100, note: For management., protocol: ethernet, ports: 48, speed: 1 Gb/s}
