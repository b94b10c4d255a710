package otelresilientmcp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/otelresilientmcp"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

func ExampleObserve() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer server.Close()

	reader := sdkmetric.NewManualReader()
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	client := resilientmcp.NewClient(nil,
		resilientmcp.WithName("billing"),
		otelresilientmcp.Observe(otelresilientmcp.WithMeterProvider(meters)),
	)

	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"charge"}}`
	resp, err := client.Post(server.URL, "application/json", strings.NewReader(call))
	if err != nil {
		panic(err)
	}
	resp.Body.Close()

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		panic(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			fmt.Println(m.Name, data.DataPoints[0].Value)
			printAttributes(data.DataPoints[0].Attributes)
		case metricdata.Histogram[float64]:
			fmt.Println(m.Name, data.DataPoints[0].Count)
			printAttributes(data.DataPoints[0].Attributes)
		}
	}
	// Output:
	// resilientmcp.events 1
	//   error.type 503
	//   gen_ai.tool.name charge
	//   http.response.status_code 503
	//   mcp.method.name tools/call
	//   resilientmcp.event.kind failure
	//   resilientmcp.request.may_have_run true
	//   resilientmcp.server billing
	//   server.address 127.0.0.1
	// resilientmcp.request.duration 1
	//   error.type 503
	//   gen_ai.tool.name charge
	//   http.response.status_code 503
	//   mcp.method.name tools/call
	//   resilientmcp.request.ending failed
	//   resilientmcp.request.may_have_run true
	//   resilientmcp.server billing
}

func printAttributes(set attribute.Set) {
	for _, attr := range set.ToSlice() {
		if attr.Key != "server.port" { // it differs from run to run
			fmt.Println(" ", attr.Key, attr.Value.AsInterface())
		}
	}
}
