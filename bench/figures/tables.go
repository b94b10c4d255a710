package main

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

var (
	// A row of figures has a label and then a measure: a benchmark's name and a unit.
	figureRow   = regexp.MustCompile("^(\\|[^|]+\\| `(\\S+) (\\S+)` \\|)")
	machineLine = regexp.MustCompile(`(?m)^Measured with .*$`)
)

// update returns the page with new figures. The page itself says what goes where: a
// table's header names a contender for each column, and a row names its measure.
func update(page string, r results) (string, error) {
	var updated strings.Builder
	var columns []string
	var errs []error
	for line := range strings.Lines(page) {
		if _, names, ok := strings.Cut(line, "| Measure |"); ok {
			columns = strings.Split(strings.Trim(names, " |\r\n"), " | ")
		}
		row := figureRow.FindStringSubmatch(line)
		if row == nil {
			updated.WriteString(line)
			continue
		}
		updated.WriteString(row[1])
		for _, column := range columns {
			text, err := cell(r, measure{row[2], row[3]}, column)
			errs = append(errs, err)
			fmt.Fprintf(&updated, " %s |", text)
		}
		updated.WriteString("\n")
	}
	machine := fmt.Sprintf("Measured with %s on %s/%s, on %d cores of: %s.", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), r.cpu)
	return machineLine.ReplaceAllLiteralString(updated.String(), machine), errors.Join(errs...)
}

// cell returns one figure. In a row's measure, * stands for the column's contender.
func cell(r results, row measure, column string) (string, error) {
	of := func(contender string) measure {
		return measure{strings.ReplaceAll(row.benchmark, "*", contender), strings.ReplaceAll(row.unit, "*", contender)}
	}
	if column == "ratio" {
		ratio, err := r.medianRatio(of("resilientmcp"), of("bare"))
		return fmt.Sprintf("%.2f", ratio), err
	}
	value, err := r.median(of(column))
	return format(value, strings.TrimPrefix(row.unit, "*-")), err
}

func format(value float64, unit string) string {
	switch {
	case strings.HasPrefix(unit, "ns") && value >= 1e6:
		return round(value/1e6) + " ms"
	case strings.HasPrefix(unit, "ns"):
		return round(value/1e3) + " µs"
	case unit == "B":
		return round(value/1e3) + " kB"
	case strings.HasPrefix(unit, "%"):
		return round(value) + "%"
	}
	return round(value)
}

// round keeps one decimal of a value under 100, if that is not zero.
func round(value float64) string {
	if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0")
}
