# Four NVL72 racks in two pods. A rack's 18 trays of 4 GPUs are one NVLink domain.
name: nvl72
topology: [pod, rack]
nodes:
  - &tray
    names: r1-[01-18]
    gpus: 4
    gpu_type: GB200
    labels: {pod: p1, rack: r1}
  - {<<: *tray, names: "r2-[01-18]", labels: {pod: p1, rack: r2}}
  - {<<: *tray, names: "r3-[01-18]", labels: {pod: p2, rack: r3}}
  - {<<: *tray, names: "r4-[01-18]", labels: {pod: p2, rack: r4}}
