package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
)

const footnote = `
go-sdk client and server. Each client meets the same faults.
A session that dies is replaced at once; without that, every later call fails.
A tool call that may have run is resent by resilientmcp only if you allow it.
In the redeploy, one call is running when the server stops, and 14 begin while a gateway
answers 502. resilientmcp holds those unsent until the new server answers.
The overloaded server gets 50 calls a second, takes 40, and answers the rest with 503.
That is no proof that a tool did not run, so resilientmcp resends none.
These tools keep nothing in the session, so WithStatelessTools is on. By default, tool
calls fail with ErrStateLost after a restart, until a caller has been told.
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
		title := sc.name
		row := func(label string, cell func(result) string) {
			fmt.Fprint(table, title, "\t", label)
			title = ""
			for _, r := range results[i] {
				fmt.Fprint(table, "\t", cell(r))
			}
			fmt.Fprintln(table)
		}
		if sc.reads > 0 {
			row("reads ok", func(r result) string { return fmt.Sprintf("%d/%d", r.reads, sc.reads) })
		}
		row("tool calls ok", func(r result) string { return fmt.Sprintf("%d/%d", r.toolCalls, sc.toolCalls) })
		row("tools run twice", func(r result) string { return strconv.Itoa(r.ranTwice) })
		if !sc.stateless {
			row("session", func(r result) string { return fate(r.sessionsLost) })
		}
	}
	fmt.Fprint(table, footnote)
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
