// Command otelcol-arrow joins the Go collector's otelarrow receiver to its otelarrow exporter. Both also speak
// plain OTLP/gRPC, so either side can be the Arrow hop under test.
//
// Its two arguments are the settings of the receiver and of the exporter, as JSON.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/otelarrowexporter"
	"github.com/open-telemetry/opentelemetry-collector-contrib/receiver/otelarrowreceiver"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/receiver"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"
)

type host struct{}

func (host) GetExtensions() map[component.ID]component.Component { return nil }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func configure(factory component.Factory, text string) component.Config {
	var settings map[string]any
	check(json.Unmarshal([]byte(text), &settings))
	config := factory.CreateDefaultConfig()
	check(confmap.NewFromStringMap(settings).Unmarshal(config))
	return config
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: otelcol-arrow RECEIVER_JSON EXPORTER_JSON")
	}
	ctx := context.Background()
	telemetry := component.TelemetrySettings{
		Logger:         must(zap.NewProduction()),
		TracerProvider: tracenoop.NewTracerProvider(),
		MeterProvider:  metricnoop.NewMeterProvider(),
		Resource:       pcommon.NewResource(),
	}
	in, out := otelarrowreceiver.NewFactory(), otelarrowexporter.NewFactory()
	inConfig, outConfig := configure(in, os.Args[1]), configure(out, os.Args[2])
	inSettings := receiver.Settings{ID: component.NewID(in.Type()), TelemetrySettings: telemetry}
	outSettings := exporter.Settings{ID: component.NewID(out.Type()), TelemetrySettings: telemetry}

	traces := must(out.CreateTraces(ctx, outSettings, outConfig))
	metrics := must(out.CreateMetrics(ctx, outSettings, outConfig))
	logs := must(out.CreateLogs(ctx, outSettings, outConfig))
	for _, part := range []component.Component{
		traces, metrics, logs,
		must(in.CreateTraces(ctx, inSettings, inConfig, traces)),
		must(in.CreateMetrics(ctx, inSettings, inConfig, metrics)),
		must(in.CreateLogs(ctx, inSettings, inConfig, logs)),
	} {
		check(part.Start(ctx, host{}))
	}
	select {}
}
