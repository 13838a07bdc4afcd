package convert

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/imgsmith/imgsmith/recipes"
)

var (
	installsPackages = regexp.MustCompile(`\b(pip[\d.]*|conda|mamba|poetry) +(-\S+ +)*install\b|\buv sync\b|\bsetup\.py +(install|develop)\b`)
	aptInstalls      = regexp.MustCompile(`\bapt(-get)? +(-\S+ +)*install\b`)
	aptUpdates       = regexp.MustCompile(`\bapt(-get)? +(-\S+ +)*update\b`)
	runsUV           = regexp.MustCompile(`(?m)(^|[\s;&|(])uvx? `)
	// environmentPath is the start of a path into the Python environment that the Dockerfile made.
	environmentPath = regexp.MustCompile(`(^|[\s"'=])/[\w./-]*(?:venv|conda\d?|/envs/[\w.-]+)(/bin/|/lib/python)`)
	condaPath       = regexp.MustCompile(`/(opt|root)/(mini|ana)?conda\d?/`)
)

// closeStep fits a step to its new place, after the account, the packages and all the copies.
func (s *stage) closeStep(st step) {
	var lines []string
	worthKeeping := 0
	for _, command := range st.commands {
		text := environmentPath.ReplaceAllString(command.text, "${1}"+recipes.VenvPath+"$2")
		if s.leavesOut(st, command, text) {
			continue
		}
		if aptInstalls.MatchString(text) && !aptUpdates.MatchString(strings.Join(lines, "\n")+"\n"+text) {
			lines = append(lines, "apt-get update") // the image keeps no lists
		}
		if lines = append(lines, text); !command.prepares {
			worthKeeping = len(lines)
		}
		if installsPackages.MatchString(text) {
			s.remark(Changed, st.at, text, "it stays a run step, so the lock does not pin what it installs")
		}
	}
	if worthKeeping == 0 {
		return
	}
	script := strings.Join(lines[:worthKeeping], "\n")
	if name, _, _ := strings.Cut(st.user, ":"); name != "" && name != "root" && name != "0" {
		s.remark(Changed, st.at, script, "it runs as root, not as %s", name)
	}
	if runsUV.MatchString(script) {
		s.addPip(st.at, "uv")
	}
	if len(st.shell) > 0 && (path.Base(st.shell[0]) != "bash" && path.Base(st.shell[0]) != "sh" || needsBash(script)) {
		script = quote(append(slices.Clone(st.shell), "set -e\n"+script)...)
	}
	s.addRun(st.at, strings.Join(append(s.prologue(st, script), script), "\n"))
}

func (s *stage) leavesOut(st step, command leftover, text string) bool {
	clearsForCopy := func(removed string) bool {
		return slices.ContainsFunc(s.copies[st.copies:], func(c copied) bool { return strings.HasPrefix(c.To+"/", removed+"/") })
	}
	switch {
	case command.account != "" && command.account == s.recipe.User.Name:
		s.remark(Unneeded, st.at, text, "user creates the account, in a group of its own")
	case holdsCredential(text):
		s.remark(Omitted, st.at, text, "it holds a credential; pass that under secrets")
	case slices.ContainsFunc(command.removes, clearsForCopy):
		s.remark(Omitted, st.at, text, "steps run after the copies, so it would delete them")
	case condaPath.MatchString(text):
		s.remark(Omitted, st.at, text, "the image has no conda")
	default:
		return false
	}
	return true
}

// bashOnly matches what sh parses but takes otherwise, and the pipes that a SHELL usually sets pipefail for.
var bashOnly = regexp.MustCompile(`\b(source|pushd|popd|shopt|declare|let|pipefail|BASH\w*)\b|echo .*\\|echo -e|\[\[| == |\$'|\{\S*(,|\.\.)\S*\}|&>|\|`)

func needsBash(script string) bool {
	_, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(script), "")
	return err != nil || bashOnly.MatchString(script)
}

// prologue gives a step the folder and the variables that it had, where the finished image has others.
func (s *stage) prologue(st step, script string) (lines []string) {
	if st.workdir != s.workdir {
		lines = append(lines, strings.TrimPrefix(fmt.Sprintf("mkdir -p %[1]s\ncd %[1]s", quote(st.workdir)), "mkdir -p /\n"))
	}
	for _, name := range st.args.Keys() {
		value := st.args[name]
		final, inImage := s.recipe.Env[name]
		used := regexp.MustCompile(`\$\{?` + regexp.QuoteMeta(name) + `\b`).MatchString(script)
		switch {
		case value == reference(name) && used:
			s.addSecret(st.at, name, name)
		case value == reference(name), inImage && final == value, strings.Contains(value, inheritedMark), name == "PATH", name == "LD_LIBRARY_PATH":
		case used || compilerVariable.MatchString(name):
			lines = append(lines, "export "+name+"="+quote(value))
		}
	}
	return lines
}
