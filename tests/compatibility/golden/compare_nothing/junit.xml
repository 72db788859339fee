<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="2" failures="0" errors="1" skipped="0" name="kernelgate">
  <testsuite name="kernelgate" tests="2" failures="0" errors="1" skipped="0">
    <testcase classname="BM_New" name="BM_New" time="0.000996895">
      <system-out>new</system-out>
    </testcase>
    <testcase classname="kernelgate" name="outcome">
      <error message="Nothing was compared." type="error">Nothing was compared.</error>
    </testcase>
    <system-out>error: Nothing was compared.
numpy: 2.3.0 → 2.4.0
A note that reading left.
The waiver for '^BM_Slower' expired on 2020-01-31: until the rewrite
The threshold for '^BM_Nothing' matches no case.
The rename for 'BM_Unknown' matches no case.
The removal for 'BM_NeverThere' matches no case.
The selection leaves out 31 baseline case(s).</system-out>
  </testsuite>
</testsuites>
