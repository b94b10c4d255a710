package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A measure names one number that a benchmark reports.
type measure struct{ benchmark, unit string }

// results holds what go test printed.
type results struct {
	cpu  string
	runs map[measure][]float64
}

// A result line has a name, with the number of cores unless that is one, a count of
// iterations, and pairs of a value and a unit.
var resultLine = regexp.MustCompile(`^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+(.*)`)

func parseResults(output string) results {
	r := results{runs: map[measure][]float64{}}
	for line := range strings.Lines(output) {
		if cpu, ok := strings.CutPrefix(line, "cpu:"); ok {
			r.cpu = strings.TrimSpace(cpu)
		}
		match := resultLine.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		for pair := range slices.Chunk(strings.Fields(match[2]), 2) {
			value, err := strconv.ParseFloat(pair[0], 64)
			if err == nil && len(pair) == 2 {
				m := measure{match[1], pair[1]}
				r.runs[m] = append(r.runs[m], value)
			}
		}
	}
	return r
}

func (r results) median(m measure) (float64, error) { return median(m, r.runs[m]) }

// medianRatio divides run by run, since a machine's speed drifts between runs.
func (r results) medianRatio(m, baseline measure) (float64, error) {
	var ratios []float64
	for i := range min(len(r.runs[m]), len(r.runs[baseline])) {
		ratios = append(ratios, r.runs[m][i]/r.runs[baseline][i])
	}
	return median(m, ratios)
}

func median(m measure, values []float64) (float64, error) {
	if len(values) == 0 {
		return 0, fmt.Errorf("no %s from Benchmark%s", m.unit, m.benchmark)
	}
	return slices.Sorted(slices.Values(values))[len(values)/2], nil
}
