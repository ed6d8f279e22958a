# A sweep in four shards, merged into one report. Copy this to .github/workflows/, and set the two
# values under `env`.
name: experiment
on: [workflow_dispatch, pull_request]

env:
  LAB: lab.yaml
  # Where testbed's source is, as OWNER/NAME. This value suits testbed's own repository and forks.
  TESTBED_REPOSITORY: ${{ github.repository }}

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ env.TESTBED_REPOSITORY }}
      - run: cargo install --locked --path orchestrator --root .
      - uses: actions/upload-artifact@v4
        with: {name: testbed, path: bin/testbed}

  measure:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {name: testbed, path: bin}
      - name: Run this shard
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # Code 3 is an untrusted run. The report leaves it out, and fails if an expectation is then
        # undecided.
        run: |
          chmod +x bin/testbed
          sudo bin/testbed compare "$LAB" --repeat 8 --shard "$SHARD" --out results || [ $? = 3 ]
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: results

  report:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
      - run: |
          chmod +x testbed/testbed
          testbed/testbed report shard-* --out report
      - if: always()
        run: cat report/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: report, path: report}
