package render

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/imgsmith/imgsmith/verify/report"
)

// chart is the geometry of a line chart, in pixels. The page's template draws it.
type chart struct {
	Title, Note   string
	Width, Height float64
	Left, Right   float64
	XTicks        []tick
	YTicks        []tick
	Lines         [][]point
}

type point struct {
	X, Y float64
	// Tip is shown under the pointer. Only a point that has one is marked.
	Tip string
}

type tick struct {
	At    float64
	Label string
}

// newChart places values. Each axis runs from its first tick to its last.
func newChart(width, height float64, lines [][]point, xTicks, yTicks []tick) chart {
	const left, right, top, bottom = 36, 16, 8, 20
	c := chart{Width: width, Height: height, Left: left, Right: width - right}
	x, y := scale(xTicks, left, width-right), scale(yTicks, height-bottom, top)
	for _, t := range xTicks {
		c.XTicks = append(c.XTicks, tick{x(t.At), t.Label})
	}
	for _, t := range yTicks {
		c.YTicks = append(c.YTicks, tick{y(t.At), t.Label})
	}
	for _, line := range lines {
		var placed []point
		for _, p := range line {
			placed = append(placed, point{x(p.X), y(p.Y), p.Tip})
		}
		c.Lines = append(c.Lines, placed)
	}
	return c
}

func scale(ticks []tick, from, to float64) func(float64) float64 {
	low, high := ticks[0].At, ticks[len(ticks)-1].At
	return func(value float64) float64 {
		return math.Round(10*(from+(to-from)*min(1, max(0, (value-low)/(high-low))))) / 10
	}
}

// linearTicks reach from zero to at least highest, in no more than that many round steps.
func linearTicks(highest float64, steps int, unit string) []tick {
	if highest < 1e-9 {
		highest = 1
	}
	magnitude, step := math.Pow(10, math.Floor(math.Log10(highest/float64(steps)))), 0.0
	for _, round := range []float64{1, 2, 2.5, 5, 10} {
		if step = round * magnitude; step*float64(steps) >= highest {
			break
		}
	}
	ticks := []tick{{0, "0"}}
	for i := 1.0; ticks[len(ticks)-1].At < highest; i++ {
		ticks = append(ticks, tick{i * step, number(i*step) + unit})
	}
	return ticks
}

func lastX(lines [][]point) (last float64) {
	for _, line := range lines {
		for _, p := range line {
			last = max(last, p.X)
		}
	}
	return last
}

// number has three significant digits, and no exponent for the figures of a GPU.
func number(value float64) string {
	if value >= 100 && value < 1e9 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func polyline(line []point) string {
	var text strings.Builder
	for _, p := range line {
		fmt.Fprintf(&text, "%g,%g ", p.X, p.Y)
	}
	return text.String()
}

// bandwidthChart has a logarithmic axis of sizes.
func bandwidthChart(sweep *report.NCCL) *chart {
	if sweep == nil || len(sweep.Curve) == 0 {
		return nil
	}
	var line []point
	best := sweep.Curve[0]
	for _, b := range sweep.Curve {
		tip := fmt.Sprintf("%s: %s GB/s, %s µs", size(b.Bytes), number(b.Bus), number(b.Seconds*1e6))
		if line = append(line, point{math.Log2(float64(max(1, b.Bytes))), b.Bus, tip}); b.Bus > best.Bus {
			best = b
		}
	}
	sizes := []tick{{3, size(8)}}
	for power := 7; len(sizes) < 2 || sizes[len(sizes)-1].At < lastX([][]point{line}); power += 4 {
		sizes = append(sizes, tick{float64(power), size(1 << power)})
	}
	c := newChart(520, 210, [][]point{line}, sizes, linearTicks(best.Bus, 4, ""))
	c.Title, c.Note = "Bus bandwidth, GB/s", fmt.Sprintf("peak %s GB/s at %s", number(best.Bus), size(best.Bytes))
	return &c
}
