// Figures runs the benchmarks, and writes their figures into bench/README.md.
//
// Usage, from the project's root:
//
//	go run ./bench/figures
package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
)

const page = "bench/README.md"

// The calls through go-sdk vary the most and differ the least, so they get more time.
var passes = [][]string{
	{"-bench", ".", "-skip", "^BenchmarkSDK", "-benchtime", "1s"},
	{"-bench", "^BenchmarkSDK", "-benchtime", "10s"},
}

func main() {
	err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "figures:", err)
		os.Exit(1)
	}
}

func run() error {
	text, err := os.ReadFile(page)
	if err != nil {
		return fmt.Errorf("run this from the project's root: %w", err)
	}
	output, err := runBenchmarks()
	if err != nil {
		return err
	}
	updated, err := update(string(text), parseResults(output))
	if err != nil {
		return err
	}
	return os.WriteFile(page, []byte(updated), 0o600)
}

// runBenchmarks shows the output of go test as it comes, and returns it.
func runBenchmarks() (string, error) {
	var output bytes.Buffer
	for _, pass := range passes {
		args := append([]string{"test", "./bench", "-run", "^$", "-count", "3"}, pass...)
		test := exec.Command("go", args...) //nolint:gosec // The arguments are constants.
		test.Stdout = io.MultiWriter(&output, os.Stdout)
		test.Stderr = os.Stderr
		err := test.Run()
		if err != nil {
			return "", fmt.Errorf("go test: %w", err)
		}
	}
	return output.String(), nil
}
