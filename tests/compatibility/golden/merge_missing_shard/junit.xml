<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" failures="0" errors="1" skipped="0" name="kernelgate">
  <testsuite name="kernelgate" tests="1" failures="0" errors="1" skipped="0">
    <testcase classname="kernelgate" name="outcome">
      <error message="the comparisons are missing shard 2/2; run it, and merge again" type="error">the comparisons are missing shard 2/2; run it, and merge again</error>
    </testcase>
    <system-out>error: the comparisons are missing shard 2/2; run it, and merge again</system-out>
  </testsuite>
</testsuites>
