<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
<testsuite name="sweep" tests="12" failures="0" errors="0" skipped="0">
  <testcase classname="sweep.expect" name="default takes under 60 s at rate=10Mbit"></testcase>
  <testcase classname="sweep.expect" name="predictive takes under 60 s at rate=10Mbit"></testcase>
  <testcase classname="sweep.expect" name="default takes under 60 s at rate=20Mbit"></testcase>
  <testcase classname="sweep.expect" name="predictive takes under 60 s at rate=20Mbit"></testcase>
  <testcase classname="sweep.run" name="rate=10Mbit, default, seed 1"></testcase>
  <testcase classname="sweep.run" name="rate=10Mbit, predictive, seed 1"></testcase>
  <testcase classname="sweep.run" name="rate=20Mbit, default, seed 1"></testcase>
  <testcase classname="sweep.run" name="rate=20Mbit, predictive, seed 1"></testcase>
  <testcase classname="sweep.run" name="rate=10Mbit, default, seed 2"></testcase>
  <testcase classname="sweep.run" name="rate=10Mbit, predictive, seed 2"></testcase>
  <testcase classname="sweep.run" name="rate=20Mbit, default, seed 2"></testcase>
  <testcase classname="sweep.run" name="rate=20Mbit, predictive, seed 2"></testcase>
</testsuite>
</testsuites>
