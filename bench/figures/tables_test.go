package main

import (
	"strings"
	"testing"
)

const output = `cpu: Test CPU
BenchmarkCall/8-at-once-2   	 10	 4000000 bare-ns	 1000000 resilientmcp-ns
BenchmarkCall/8-at-once-2   	 10	 8000000 bare-ns	 2400000 resilientmcp-ns
BenchmarkCall/8-at-once-2   	 10	 5000000 bare-ns	 2000000 resilientmcp-ns
BenchmarkGoodput/bare       	  1	 5.61 %ok
BenchmarkGoodput/resilientmcp	  1	 100.0 %ok
PASS
`

func TestUpdate(t *testing.T) {
	page := func(timeCells, shareCells string) string {
		return "| Time | Measure | bare | resilientmcp | ratio |\n|---|\n" +
			"| a burst | `Call/8-at-once *-ns` |" + timeCells + "\n\nProse stays.\n\n" +
			"| | Measure | bare | resilientmcp |\n|---|\n" +
			"| succeeded | `Goodput/* %ok` |" + shareCells + "\n"
	}
	got, err := update(page(" old | old | old |", "")+"Measured with an old machine.\n", parseResults(output))
	if err != nil {
		t.Fatal(err)
	}
	want := page(" 5 ms | 2 ms | 0.30 |", " 5.6% | 100% |")
	if !strings.HasPrefix(got, want) || !strings.HasSuffix(got, "cores of: Test CPU.\n") {
		t.Errorf("got:\n%s\nwant, and then the machine:\n%s", got, want)
	}
}

func TestUpdateNamesAMissingBenchmark(t *testing.T) {
	_, err := update("| | Measure | bare |\n| gone | `Renamed *-ns` |\n", parseResults(output))
	if err == nil || !strings.Contains(err.Error(), "BenchmarkRenamed") {
		t.Errorf("got error %v, want one that names the benchmark", err)
	}
}
