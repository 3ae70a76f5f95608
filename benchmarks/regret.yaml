# The study of `python -m benchmarks.regret`. Its tables are finished experiments, under $UQHOLE_DATA/tables.
problems:
  - {name: crossed barrel, table: labs/crossed_barrel.csv, target: toughness, maximise: true}
  - {name: Suzuki, table: labs/suzuki_edbo.csv, target: yield, maximise: true}
  - {name: HPLC, table: labs/hplc.csv, target: peak_area, maximise: true}
surrogates:
  - gp
  - GaussianProcess
  - name: narrow ensemble
    class_path: DeepEnsemble
    init_args:
      backbone: {class_path: uqhole.MLP, init_args: {hidden: [16, 16]}}
      optimizer: {class_path: torch.optim.Adam, init_args: {lr: 0.01}}
      max_epochs: 100
  - name: wide ensemble
    class_path: DeepEnsemble
    init_args:
      backbone: {class_path: uqhole.MLP, init_args: {hidden: [256, 64]}}
      optimizer: {class_path: torch.optim.Adam, init_args: {lr: 0.01}}
      max_epochs: 100
  - name: Langevin
    class_path: LangevinEnsemble
    init_args:
      backbone: {class_path: uqhole.MLP, init_args: {hidden: [32, 32]}}
      length: 0.15
  - random
seeds: [0, 1, 2, 3, 4]
steps: 20
test: 300
