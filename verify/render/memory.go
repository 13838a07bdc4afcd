package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/verify/report"
)

// allocatorRow is one bar of the comparison: the peaks of the allocator's worst trace, in percent of the longest bar.
type allocatorRow struct {
	Name, Unavailable string
	Configured        bool
	Trace             report.Trace
	InUse, Reserved   float64
}

func worstTrace(traces []report.Trace) report.Trace {
	if len(traces) == 0 {
		return report.Trace{}
	}
	return slices.MaxFunc(traces, func(a, b report.Trace) int { return cmp.Compare(a.Waste, b.Waste) })
}

func allocatorRows(memory *report.Memory) (rows []allocatorRow) {
	longest := 1.0
	for index, a := range allocators(memory) {
		row := allocatorRow{Name: allocatorName(a), Unavailable: a.Unavailable, Configured: index < len(memory.Configured), Trace: worstTrace(a.Traces)}
		rows, longest = append(rows, row), max(longest, float64(row.Trace.PeakReservedBytes))
	}
	for i, row := range rows {
		rows[i].InUse, rows[i].Reserved = 100*float64(row.Trace.PeakInUseBytes)/longest, 100*float64(row.Trace.PeakReservedBytes)/longest
	}
	return rows
}

// A map is read like text: in rows, from left to right.
const (
	mapWidth  = 360
	mapRows   = 7
	rowHeight = 12
	rowPitch  = 15
)

// memoryMap holds SVG paths.
type memoryMap struct {
	Name                string
	Trace               report.Trace
	Width, Height       int
	InUse, Idle, Limits string
}

// memoryMaps draws, to one scale, the image's own allocators and the best of the others, where they offer a map.
func memoryMaps(memory *report.Memory) (maps []memoryMap) {
	var others []memoryMap
	for index, a := range allocators(memory) {
		mapped := slices.DeleteFunc(slices.Clone(a.Traces), func(t report.Trace) bool { return len(t.Segments) == 0 })
		if len(maps) > 0 { // maps can be compared only on the same trace
			mapped = slices.DeleteFunc(mapped, func(t report.Trace) bool { return t.Name != maps[0].Trace.Name })
		}
		switch m := (memoryMap{Name: allocatorName(a), Trace: worstTrace(mapped), Width: mapWidth, Height: mapRows * rowPitch}); {
		case len(mapped) == 0:
		case index < len(memory.Configured):
			maps = append(maps, m)
		default:
			others = append(others, m)
		}
	}
	if len(others) > 0 {
		maps = append(maps, slices.MinFunc(others, func(a, b memoryMap) int { return cmp.Compare(a.Trace.Waste, b.Trace.Waste) }))
	}
	largest := 1.0
	for _, m := range maps {
		largest = max(largest, mappedBytes(m.Trace))
	}
	for i := range maps {
		maps[i].draw(mapWidth * mapRows / largest)
	}
	return maps
}

func mappedBytes(trace report.Trace) (total float64) {
	for _, segment := range trace.Segments {
		for _, block := range segment.Blocks {
			total += float64(max(0, block.Bytes))
		}
	}
	return total
}

func (m *memoryMap) draw(pixelsPerByte float64) {
	var limits strings.Builder
	paths := map[bool]*strings.Builder{true: {}, false: {}}
	at := 0.0
	for _, segment := range m.Trace.Segments {
		row := int(at / mapWidth)
		fmt.Fprintf(&limits, "M%.2f %dv%d", at-float64(row*mapWidth), row*rowPitch, rowHeight)
		for _, block := range segment.Blocks {
			end := at + float64(max(0, block.Bytes))*pixelsPerByte
			stretch(paths[block.InUse], at, end)
			at = end
		}
	}
	m.InUse, m.Idle, m.Limits = paths[true].String(), paths[false].String(), limits.String()
}

// stretch adds a rectangle for each row that a block lies in.
func stretch(path *strings.Builder, from, to float64) {
	for row := int(from / mapWidth); row < mapRows && float64(row*mapWidth) < to; row++ {
		start := float64(row * mapWidth)
		left, right := max(from-start, 0), min(to-start, mapWidth)
		fmt.Fprintf(path, "M%.2f %dH%.2fv%dH%.2[1]fz", left, row*rowPitch, right, rowHeight)
	}
}
