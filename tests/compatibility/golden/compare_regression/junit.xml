<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" failures="1" errors="0" skipped="0" name="kernelgate">
  <testsuite name="kernelgate" tests="1" failures="1" errors="0" skipped="0">
    <testcase classname="BM_Slower" name="BM_Slower" time="0.001996800">
      <failure message="regressed: new/old 1.996 (1.947–2.010)" type="regressed">regressed: new/old 1.996 (1.947–2.010)
999 µs → 2.00 ms, threshold 5%, unconfirmed (two stored runs)
kernelgate compare stored/old.pb stored/new.pb --benchmarks '^BM_Slower$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Slower$'
quantity = "time"
up_to = "130%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <system-out>regression: 1 case regressed: BM_Slower (+100%).
numpy: 2.3.0 → 2.4.0
Ratios, and the old times shown, are corrected for the machine's speed beside each case.
A control workload's time moved by +2%, which intervals allow for.
A note that reading left.
The waiver for '^BM_Slower' expired on 2020-01-31: until the rewrite
The threshold for '^BM_Nothing' matches no case.
The rename for 'BM_Unknown' matches no case.
The removal for 'BM_NeverThere' matches no case.
The selection leaves out 30 baseline case(s).</system-out>
  </testsuite>
</testsuites>
