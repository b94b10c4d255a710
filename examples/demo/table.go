package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
)

const footnote = `
go-sdk client and server, protocol %s. Each client meets the same faults.
A session that dies is replaced at once; without that, every later call fails.
A tool call that may have run is resent by resilientmcp only if you allow it.
In the redeploy, a gateway says "no healthy upstream" until the new server is up.
resilientmcp takes that as proof that the call did not run: WithTrustedGateways is on.
`

// compare measures the contenders, and prints them side by side.
func compare(ctx context.Context, w io.Writer) error {
	results, err := measure(ctx)
	if err != nil {
		return err
	}
	return printTable(w, results)
}

func printTable(w io.Writer, results [][]result) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "\t")
	for _, c := range contenders {
		fmt.Fprint(table, "\t", c.name)
	}
	fmt.Fprintln(table)
	for i, sc := range scenarios {
		row := func(title, label string, cell func(result) string) {
			fmt.Fprint(table, title, "\t", label)
			for _, r := range results[i] {
				fmt.Fprint(table, "\t", cell(r))
			}
			fmt.Fprintln(table)
		}
		share := func(n int) string { return fmt.Sprintf("%d/%d", n, sc.calls/2) }
		row(sc.name, "reads ok", func(r result) string { return share(r.reads) })
		row("", "tool calls ok", func(r result) string { return share(r.toolCalls) })
		row("", "tools run twice", func(r result) string { return strconv.Itoa(r.ranTwice) })
		row("", "session", func(r result) string { return fate(r.sessionsLost) })
	}
	fmt.Fprintf(table, footnote, results[0][0].protocol)
	return table.Flush()
}

func fate(sessionsLost int) string {
	switch sessionsLost {
	case 0:
		return "lived"
	case 1:
		return "died"
	}
	return fmt.Sprintf("died %d times", sessionsLost)
}
