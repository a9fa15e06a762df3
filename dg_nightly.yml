# Run config for the pudl_diff_nightly job. docs/nightly.md describes every setting.
execution:
  config:
    multiprocess:
      max_concurrent: 0 # one op for each core
      start_method:
        forkserver:
          preload_modules:
            - __main__
            - pudl_diff.definitions
            - pudl_diff.orchestration.preload # last: it freezes what the others loaded

ops:
  pudl_diff:
    config:
      run: true
      # The default, `all`, starts an op for every table. `changed` starts none for a table
      # whose bytes are unchanged: on a complete PUDL build, the job takes 19 s instead of 74 s.
      # fan_out: changed
