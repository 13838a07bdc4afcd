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
)

// Live returns a display for terminals: a moving line for each task under way, below the finished ones.
func Live(w io.Writer) Display {
	return &live{bars: mpb.New(mpb.WithOutput(w), mpb.WithAutoRefresh())}
}

type live struct{ bars *mpb.Progress }

func (l *live) Note(line string) { fmt.Fprintln(l.bars, line) }

func (l *live) Close() { l.bars.Shutdown() }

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
