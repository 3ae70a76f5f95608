# An overlay: give it as a second --config. data.batch_size stays the total over all the GPUs.
trainer:
  accelerator: gpu
  devices: -1
  strategy: ddp
  sync_batchnorm: true
  precision: bf16-mixed
