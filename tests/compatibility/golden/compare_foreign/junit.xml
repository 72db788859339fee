<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="2" failures="1" errors="0" skipped="0" name="kernelgate">
  <testsuite name="kernelgate" tests="2" failures="1" errors="0" skipped="0">
    <testcase classname="BenchmarkEncode-4" name="BenchmarkEncode-4" time="0.000000203">
      <failure message="regressed: new/old 1.976 (1.735–2.249)" type="regressed">regressed: new/old 1.976 (1.735–2.249)
102 ns → 202 ns, threshold 5%, unconfirmed (another tool's samples)
B/op regressed: 64 B → 128 B
kernelgate compare stored/old_go.txt stored/new_go.txt --benchmarks '^BenchmarkEncode-4$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BenchmarkEncode-4$'
quantity = "time"
up_to = "140%"
reason = "say why this is worth it"
expires = IN-30-DAYS

[[tool.kernelgate.waivers]]
pattern = '^BenchmarkEncode-4$'
quantity = "B/op"
up_to = "130%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BenchmarkDecode-4" name="BenchmarkDecode-4" time="0.000000050">
      <system-out>unchanged: new/old 1.000
50.2 ns → 50.2 ns, threshold 5%, unconfirmed (another tool's samples)</system-out>
    </testcase>
    <system-out>regression: 1 case regressed: BenchmarkEncode-4 (+98%).
Intervals allow 10% for drift of the machine between the runs.
The waiver for '^BM_Slower' expired on 2020-01-31: until the rewrite
The threshold for '^BM_Lenient' matches no case.
The threshold for '^BM_Nothing' matches no case.
The waiver for '^BM_Waived' matches no case.
The waiver for '^BM_Slower' matches no case.
The rename for 'BM_OldName' matches no case.
The rename for 'BM_Unknown' matches no case.
The removal for 'BM_Removed' matches no case.
The removal for 'BM_NeverThere' matches no case.</system-out>
  </testsuite>
</testsuites>
