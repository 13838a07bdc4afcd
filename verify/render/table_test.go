package render

import (
	"strings"
	"testing"

	"github.com/imgsmith/imgsmith/recipes"
	"github.com/imgsmith/imgsmith/verify/report"
)

func table(t *testing.T, summary string, colour bool) string {
	var text strings.Builder
	err := Table(&text, &report.Report{
		Verdict: report.Failed, Level: report.Standard, Tuple: recipes.Tuple{Python: "3.12"}, Untested: []string{"A100"},
		Checks: []report.Check{
			{ID: "image.python", Layer: "image", Status: report.Pass, Summary: "Python 3.12"},
			{ID: "driver.gpus", Layer: "driver", Status: report.Fail, Summary: summary, Fix: "remove it"},
			{ID: "own", Layer: "recipe", Status: report.Error, Summary: "no end"},
		},
	}, colour)
	if err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestTableLeadsWithTheLowestBrokenLayer(t *testing.T) {
	const want = `The driver layer is broken: a stub

image
  pass   image.python  Python 3.12
driver
  fail   driver.gpus   a stub
                       fix: remove it
recipe
  error  own           no end

tuple:    py3.12
untested: A100
verdict:  failed at level standard (1 fail, 1 error, 1 pass)
`
	if got := table(t, "a stub", false); got != want {
		t.Errorf("got:\n%s", got)
	}
	if got := table(t, "a stub", true); !strings.Contains(got, "\x1b[1;31mfailed\x1b[0m") {
		t.Errorf("no colour in %q", got)
	}
}

func TestTextFromTheImageStaysText(t *testing.T) {
	if got, want := table(t, "\x1b[2Ja\nverdict:\u009b\u202e\rpassed", false), table(t, "[2Ja verdict: passed", false); got != want {
		t.Errorf("got %q", got)
	}
}
