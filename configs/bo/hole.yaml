# Does the hole cost regret? The tables are finished experiments: give their folder's path in place of `labs`.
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
seeds: 5
steps: 20
test: 300
