package verify

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the table of checks in docs/checks.md")

func TestTheManualListsEveryCheck(t *testing.T) {
	const path = "../docs/checks.md"
	table := "| Check | GPU | Establishes | Usual fix |\n|---|---|---|---|\n"
	for _, c := range Catalog() {
		if c.Meaning == "" || c.Fix == "" {
			t.Errorf("%s lacks its meaning or its fix", c.ID)
		}
		table += fmt.Sprintf("| `%s`%s | %s | %s | %s |\n", c.ID, map[bool]string{true: " *"}[c.Essential], map[bool]string{true: "yes", false: "no"}[c.GPU], c.Meaning, c.Fix)
	}
	manual, err := os.ReadFile(path)
	listed := regexp.MustCompile(`\| Check \| GPU \|.*\n(\|.*\n)+`)
	if err == nil && *update {
		manual = listed.ReplaceAllLiteral(manual, []byte(table))
		err = os.WriteFile(path, manual, 0o644)
	}
	if err != nil || string(listed.Find(manual)) != table {
		t.Errorf("%s is out of date (%v): run go test ./verify -run TestTheManual -update", path, err)
	}
}
