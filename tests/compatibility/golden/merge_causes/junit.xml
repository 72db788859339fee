<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="9" failures="5" errors="1" skipped="2" name="kernelgate">
  <testsuite name="kernelgate" tests="9" failures="5" errors="1" skipped="2">
    <testcase classname="BM_Cause3" name="BM_Cause3" time="0.004489150">
      <failure message="regressed: new/old 4.500 (4.410–4.590)" type="regressed">regressed: new/old 4.500 (4.410–4.590)
1.00 ms → 4.49 ms, threshold 5%, 8 process pairs
cause: source or environment
kernelgate compare '--benchmarks=^BM_Cause3$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Cause3$'
quantity = "time"
up_to = "440%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Cause2" name="BM_Cause2" time="0.003499400">
      <failure message="regressed: new/old 3.500 (3.430–3.570)" type="regressed">regressed: new/old 3.500 (3.430–3.570)
999 µs → 3.50 ms, threshold 5%, 8 process pairs
cause: source and environment
kernelgate compare '--benchmarks=^BM_Cause2$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Cause2$'
quantity = "time"
up_to = "320%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Cause1" name="BM_Cause1" time="0.002501150">
      <failure message="regressed: new/old 2.500 (2.450–2.550)" type="regressed">regressed: new/old 2.500 (2.450–2.550)
999 µs → 2.50 ms, threshold 5%, 8 process pairs
cause: environment
kernelgate compare '--benchmarks=^BM_Cause1$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Cause1$'
quantity = "time"
up_to = "190%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_RareCost" name="BM_RareCost" time="0.002001950">
      <failure message="regressed: new/old 2.000 (1.960–2.040)" type="regressed">regressed: new/old 2.000 (1.960–2.040)
1.00 ms → 2.00 ms, threshold 5%, 8 process pairs
by total time, as some slices take much longer
kernelgate compare '--benchmarks=^BM_RareCost$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_RareCost$'
quantity = "time"
up_to = "130%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Cause0" name="BM_Cause0" time="0.001501300">
      <failure message="regressed: new/old 1.500 (1.470–1.530)" type="regressed">regressed: new/old 1.500 (1.470–1.530)
999 µs → 1.50 ms, threshold 5%, 8 process pairs
cause: source
kernelgate compare '--benchmarks=^BM_Cause0$'
To accept, add to pyproject.toml, and give your reason:
[[tool.kernelgate.waivers]]
pattern = '^BM_Cause0$'
quantity = "time"
up_to = "65%"
reason = "say why this is worth it"
expires = IN-30-DAYS</failure>
    </testcase>
    <testcase classname="BM_Unbounded" name="BM_Unbounded" time="0.001100600">
      <skipped message="inconclusive: new/old 1.100 (0.00–∞)" type="inconclusive">inconclusive: new/old 1.100 (0.00–∞)
1.00 ms → 1.10 ms, threshold 5%, 8 process pairs
kernelgate compare '--benchmarks=^BM_Unbounded$'</skipped>
    </testcase>
    <testcase classname="BM_Undecided" name="BM_Undecided" time="0.001040650">
      <skipped message="inconclusive: new/old 1.040 (0.978–1.102)" type="inconclusive">inconclusive: new/old 1.040 (0.978–1.102)
999 µs → 1.04 ms, threshold 5%, 8 process pairs
kernelgate compare '--benchmarks=^BM_Undecided$'</skipped>
    </testcase>
    <testcase classname="BM_Threads" name="BM_Threads" time="0.001001350">
      <system-out>unchanged: new/old 1.000 (0.980–1.020)
1.00 ms → 1.00 ms, threshold 5%, 8 process pairs
by CPU time</system-out>
    </testcase>
    <testcase classname="kernelgate" name="outcome">
      <error message="Two benchmarks report the name BM_Threads. 5 cases regressed: BM_Cause3 (+350%), BM_Cause2 (+250%), BM_Cause1 (+150%) and 2 more." type="error">Two benchmarks report the name BM_Threads. 5 cases regressed: BM_Cause3 (+350%), BM_Cause2 (+250%), BM_Cause1 (+150%) and 2 more.</error>
    </testcase>
    <system-out>error: Two benchmarks report the name BM_Threads. 5 cases regressed: BM_Cause3 (+350%), BM_Cause2 (+250%), BM_Cause1 (+150%) and 2 more.
Python: CPython 3.11.7 → CPython 3.12.1
numpy: 2.3.0 → 2.4.0
scipy: 1.13.0 → 
The baseline ran in its recorded environment.
Both sides ran today's Python; --replay-python gives the baseline its own.
The measured source is the same as the baseline's.
Both sides ran today's helpers, from outside the project.
Stored numbers were compared, because the baseline records no source inside the project to replay.
Only the source was compared; the change of numpy was not checked, because the baseline's environment could not be rebuilt: no network
Other programs kept the cores busy, so CPU time stood in for the wall time of 1 threaded case(s), and lost parallelism could have been missed there: BM_Threads.
The 120 s for extra pairs ran out with 2 case(s) undecided; --budget SECONDS allows more.</system-out>
  </testsuite>
</testsuites>
