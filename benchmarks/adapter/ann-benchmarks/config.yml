float:
  any:
  - name: nearish
    module: ann_benchmarks.algorithms.nearish
    constructor: Nearish
    docker_tag: ann-benchmarks-nearish
    base_args: ['@metric']
    run_groups:
      auto:
        args: [auto]
        query_args: [recall, [0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995]]
      graph:
        args: [graph]
        query_args: [effort, [8, 12, 16, 22, 30, 45, 60, 90, 130, 200, 300, 500, 1000]]
      ivfpq:
        args: [ivfpq]
        query_args: [effort, [2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512]]
