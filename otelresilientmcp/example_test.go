package otelresilientmcp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/otelresilientmcp"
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
	client := resilientmcp.WrapClient(nil, otelresilientmcp.Observe(otelresilientmcp.WithMeterProvider(meters)))

	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"charge"}}`
	resp, err := client.Post(server.URL, "application/json", strings.NewReader(call))
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		panic(err)
	}
	counter := collected.ScopeMetrics[0].Metrics[0]
	series := counter.Data.(metricdata.Sum[int64]).DataPoints[0]
	fmt.Println(counter.Name, series.Value)
	for _, attr := range series.Attributes.ToSlice() {
		if !strings.HasPrefix(string(attr.Key), "server.") {
			fmt.Println(attr.Key, attr.Value.AsInterface())
		}
	}
	// Output:
	// resilientmcp.events 1
	// error.type 503
	// gen_ai.tool.name charge
	// http.response.status_code 503
	// mcp.method.name tools/call
	// resilientmcp.event.kind failure
}
