package render

import (
	"encoding/xml"
	"fmt"
	"io"

	"github.com/imgsmith/imgsmith/verify/report"
)

type junitRun struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suites []junitSuite `xml:"testsuite"`
}

type junitTotals struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitSuite struct {
	junitTotals
	Skipped    int             `xml:"skipped,attr"`
	Timestamp  string          `xml:"timestamp,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit writes a suite for each layer. JUnit knows no warnings: they pass, and say so in their output.
func JUnit(w io.Writer, r *report.Report) error {
	run := junitRun{junitTotals: totals("imgsmith "+subject(r), r.Checks)}
	var properties []junitProperty
	for _, f := range given(field{"verdict", string(r.Verdict)}, field{"level", string(r.Level)}, field{"image", r.Image.Reference},
		field{"digest", r.Image.Digest}, field{"tuple", r.Tuple.Tag()}, field{"driver", r.Host.Driver}) {
		properties = append(properties, junitProperty{f.Name, plain(f.Value)})
	}
	for _, l := range layers(r) {
		suite := junitSuite{
			junitTotals: totals(l.Name, l.Checks), Skipped: countOf(l.Checks, report.Skip),
			Timestamp: r.Time.Format("2006-01-02T15:04:05"), Properties: properties,
		}
		for _, check := range l.Checks {
			suite.Cases = append(suite.Cases, testCase(check))
		}
		run.Suites = append(run.Suites, suite)
	}
	text, err := xml.MarshalIndent(run, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}

func totals(name string, checks []report.Check) junitTotals {
	seconds := 0.0
	for _, check := range checks {
		seconds += check.Seconds
	}
	return junitTotals{plain(name), len(checks), countOf(checks, report.Fail), countOf(checks, report.Error), fmt.Sprintf("%.3f", seconds)}
}

func testCase(check report.Check) junitCase {
	c := junitCase{Name: plain(check.ID), Class: "imgsmith." + plain(check.Layer), Time: fmt.Sprintf("%.3f", check.Seconds)}
	said := &junitMessage{Message: plain(check.Summary), Text: plain(string(check.Status) + ": " + check.Summary)}
	if check.Fix != "" {
		said.Text += "\n" + fixLabel(check) + ": " + plain(check.Fix)
	}
	switch check.Status {
	case report.Pass, report.Warn:
		c.Output = said.Text
	case report.Skip:
		c.Skipped = said
	case report.Fail:
		c.Failure = said
	default:
		c.Error = said
	}
	return c
}
