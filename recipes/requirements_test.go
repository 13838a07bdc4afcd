package recipes_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/imgsmith/imgsmith/recipes"
)

func TestRequirementsFilesHavePipsSyntax(t *testing.T) {
	hash := strings.Repeat("ab", 32)
	recipe := mustLoad(t, "requirements: deps/main.txt",
		"deps/main.txt", "\ufeff-i https://main.example.com/simple --pre\r\n"+
			"--extra-index-url=https://${TOKEN}@extra.example.com/simple\r\n"+
			"--extra-index-url https://download.pytorch.org/whl/cu118\r\n"+
			"-f ../wheels\r\n-r more/base.txt\r\n-climits.txt\r\n"+
			"six==1.16.0 \\\r\n    --hash=sha256:"+hash+"\r\n    # via nothing\r\n"+
			"./local/Tool_Kit-2.0-py3-none-any.whl\r\n"+
			"far[x] @ https://example.com/far-1.0%2Bcu118-py3-none-any.whl#sha256="+hash+" ; os_name == 'posix'",
		"deps/more/base.txt", "tqdm\t# progress\n",
		"deps/limits.txt", "numpy (<2)\n")
	want := recipes.Inputs{
		TorchVariant: "cu118", Prereleases: true, FindLinks: []string{"wheels"},
		Indexes: []recipes.Index{{URL: "https://${TOKEN}@extra.example.com/simple"}, {URL: "https://main.example.com/simple"}},
		Requirements: []recipes.Requirement{
			{Name: "tqdm"}, {Name: "numpy", Specifier: "<2", Constraint: true}, {Name: "six", Specifier: "==1.16.0", SHA256: []string{hash}},
			{Name: "tool-kit", Specifier: "==2.0", Wheel: "deps/local/Tool_Kit-2.0-py3-none-any.whl"},
			{Name: "far", Extras: "x", Specifier: "==1.0+cu118", Marker: "os_name == 'posix'", Wheel: "https://example.com/far-1.0%2Bcu118-py3-none-any.whl", SHA256: []string{hash}},
		},
	}
	if diff := cmp.Diff(want, recipe.Inputs, contentOnly); diff != "" {
		t.Error(diff)
	}
}

func TestPyPIAsAnExtraIndexComesAfterThePrivateOnes(t *testing.T) {
	recipe := mustLoad(t, "requirements: r.txt", "r.txt", "-i https://a.example.com\n--extra-index-url https://pypi.org/simple/\n--extra-index-url https://b.example.com")
	want := []recipes.Index{{URL: "https://b.example.com"}, {URL: "https://a.example.com"}, {URL: "https://pypi.org/simple/"}}
	if diff := cmp.Diff(want, recipe.Indexes); diff != "" {
		t.Error(diff)
	}
}

func TestNoIndexesOverrulesARequirementsFile(t *testing.T) {
	if indexes := mustLoad(t, "indexes: []\nrequirements: r.txt", "r.txt", "-i https://example.com/simple").Indexes; len(indexes) > 0 {
		t.Errorf("got %v", indexes)
	}
}

func TestBadRequirementsAreRefusedAtTheirLine(t *testing.T) {
	for line, phrase := range map[string]string{
		"-r r.txt":              "includes itself",
		"-e .":                  "no pyproject.toml and no setup.py",
		"./project":             "no pyproject.toml and no setup.py",
		"--frobnicate":          "not an option",
		"numpy 1.26":            "not a requirement",
		"a==1 --hash=md5:abcde": "not a SHA-256",
	} {
		_, err := load(t, "requirements: r.txt", "r.txt", "six \\\n ==1.16\n"+line)
		wantRefusal(t, err, "r.txt:3:1:", phrase)
	}
}
