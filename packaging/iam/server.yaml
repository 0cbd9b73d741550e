# The server's settings that server.json and executor.json are for. Print your own with: highwater-server iam [--executors] FILE
orphans:
  regions: [us-east-1]
warehouses:
  - name: bi
    size: 2
    max_groups: 2
    source:
      impala:
        url: http://impala-coordinator.internal:25000
    target:
      autoscaling:
        region: us-east-1
        lifecycle_hook: drain
        unprotect: true
