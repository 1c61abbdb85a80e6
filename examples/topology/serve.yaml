# Prefill hands its KV cache to decode over NVLink, so both must be in one rack.
name: serve
folder: .
pack: rack
roles:
  prefill:
    command: python3 exchange.py listen decode
    gpus: 8
  decode:
    command: python3 exchange.py call prefill
    gpus: 12
    env: {SUBJECT: a KV cache}
