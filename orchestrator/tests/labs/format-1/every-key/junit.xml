<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
<testsuite name="every-key" tests="1" failures="0" errors="0" skipped="0">
  <testcase classname="every-key.run" name="ecmp, seed 1"></testcase>
</testsuite>
</testsuites>
