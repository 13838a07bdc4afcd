package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	nameWidth = 44
	barWidth  = 20
	frameTime = 150 * time.Millisecond
)

// Live returns a display for terminals: a moving line for each task under way, below the finished ones.
func Live(w io.Writer) Display {
	l := &live{refresh: make(chan any), stopped: make(chan any)}
	l.bars = mpb.New(mpb.WithOutput(w), mpb.WithManualRefresh(l.refresh), mpb.WithShutdownNotifier(l.stopped))
	go func() {
		for l.draw() {
			time.Sleep(frameTime)
		}
	}()
	return l
}

type live struct {
	bars             *mpb.Progress
	refresh, stopped chan any
}

// draw asks for a frame, and says whether the display still takes any.
func (l *live) draw() bool {
	select {
	case l.refresh <- nil:
		return true
	case <-l.stopped:
		return false
	}
}

func (l *live) Note(line string) { fmt.Fprintln(l.bars, line) }

// Close draws first: mpb prints notes only with a frame, and takes up to three to drop an ended bar.
func (l *live) Close() {
	for range 3 {
		l.draw()
	}
	l.bars.Shutdown()
}

func (l *live) Start(name string, total int64) Task {
	task := &liveTask{tally: tally{name: name, total: total, began: time.Now()}, display: l}
	// Add fails only once the display is closed, and then there is nothing to draw.
	task.bar, _ = l.bars.Add(0, nil, mpb.PrependDecorators(decor.Any(task.line)))
	return task
}

type liveTask struct {
	tally
	display *live
	bar     *mpb.Bar
	once    sync.Once
}

func (t *liveTask) line(decor.Statistics) string {
	gauge := ""
	if t.total > 0 {
		filled := int(min(t.done.Load(), t.total) * barWidth / t.total)
		gauge = strings.Repeat("=", filled) + strings.Repeat("-", barWidth-filled) + " "
	}
	return fmt.Sprintf("  %-*.*s %s%s", nameWidth, nameWidth, t.name, gauge, t.amount())
}

func (t *liveTask) End(err error) {
	t.once.Do(func() {
		if t.bar != nil {
			t.bar.Abort(true)
		}
		t.display.Note(t.outcome(err))
	})
}
