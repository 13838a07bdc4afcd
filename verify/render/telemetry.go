package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/verify/report"
)

type reading func(report.Sample) *float64

// signal is one figure of a sample, with the factors that give its metric's unit and its chart's.
type signal struct {
	title, unit, metric string
	toBase, toUnit      float64
	read                reading
}

var signals = []signal{
	{"Utilisation", "%", "utilization_ratio", 0.01, 1, func(s report.Sample) *float64 { return s.UtilizationPercent }},
	{"Memory in use", "GiB", "memory_used_bytes", 1, 1.0 / (1 << 30), func(s report.Sample) *float64 { return s.MemoryUsedBytes }},
	{"Power", "W", "power_watts", 1, 1, func(s report.Sample) *float64 { return s.PowerWatts }},
	{"Temperature", "°C", "temperature_celsius", 1, 1, func(s report.Sample) *float64 { return s.TemperatureCelsius }},
	{"SM clock", "MHz", "sm_clock_hertz", 1e6, 1, func(s report.Sample) *float64 { return s.SMClockMHz }},
	{"Memory clock", "MHz", "memory_clock_hertz", 1e6, 1, func(s report.Sample) *float64 { return s.MemoryClockMHz }},
}

var eccKinds = []struct {
	name string
	read reading
}{
	{"corrected", func(s report.Sample) *float64 { return s.ECCCorrected }},
	{"uncorrected", func(s report.Sample) *float64 { return s.ECCUncorrected }},
}

func peakOf(t report.Telemetry, read reading) (peak float64, offered bool) {
	for _, sample := range t.Samples {
		if value := read(sample); value != nil {
			peak, offered = max(peak, *value), true
		}
	}
	return peak, offered
}

func throttling(t report.Telemetry) (reasons []string) {
	for _, sample := range t.Samples {
		reasons = append(reasons, sample.Throttled...)
	}
	slices.Sort(reasons)
	return slices.Compact(reasons)
}

// health says in words what has no chart.
func health(t report.Telemetry) string {
	parts := []string{"not throttled"}
	if reasons := throttling(t); len(reasons) > 0 {
		parts[0] = "throttled by " + strings.Join(reasons, ", ")
	}
	for _, kind := range eccKinds {
		if errors, offered := peakOf(t, kind.read); offered {
			parts = append(parts, fmt.Sprintf("%g %s ECC errors", errors, kind.name))
		}
	}
	return fmt.Sprintf("GPU %d: %s", t.GPU, strings.Join(parts, ", "))
}

// telemetryCharts has one for each signal that some GPU offers, with a line for each GPU.
func telemetryCharts(all []report.Telemetry) (charts []chart) {
	for _, s := range signals {
		lines, peak, offered := make([][]point, len(all)), 0.0, false
		for i, t := range all {
			for _, sample := range t.Samples {
				if value := s.read(sample); value != nil {
					lines[i] = append(lines[i], point{X: sample.Seconds, Y: *value * s.toUnit})
					peak, offered = max(peak, *value*s.toUnit), true
				}
			}
		}
		if offered {
			c := newChart(190, 104, lines, linearTicks(lastX(lines), 3, " s"), linearTicks(peak, 2, ""))
			c.Title, c.Note = s.title, fmt.Sprintf("peak %s %s", number(peak), s.unit)
			charts = append(charts, c)
		}
	}
	return charts
}
