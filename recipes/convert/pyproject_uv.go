package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"deps.dev/util/pypi"
)

type uvSettings struct {
	Sources map[string]any
	Index   []struct {
		Name, URL, Format string
		Explicit, Default bool
	}
	IndexURL    string   `toml:"index-url"`
	ExtraURLs   []string `toml:"extra-index-url"`
	FindLinks   []string `toml:"find-links"`
	Dev         []string `toml:"dev-dependencies"`
	Constraints []string `toml:"constraint-dependencies"`
	Overrides   []string `toml:"override-dependencies"`
}

// elsewhere matches the usual markers that leave out Linux on x86-64.
var elsewhere = regexp.MustCompile(`(?i)(sys_platform|platform_system) *(!= *["']linux|== *["'](darwin|win))|platform_machine *== *["'](aarch64|arm64)|platform_machine *!= *["']x86_64`)

func isForLinux(marker string) bool {
	return slices.ContainsFunc(strings.Split(marker, " or "), func(clause string) bool { return !elsewhere.MatchString(clause) })
}

// requireFromSource applies the first entry of tool.uv.sources that holds for this image.
func (p *pyproject) requireFromSource(at place, requirement string, dependency pypi.Dependency) {
	for name, value := range p.Tool.UV.Sources {
		if pypi.CanonPackageName(name) != dependency.Name {
			continue
		}
		for _, origin := range listOf[map[string]any](value) {
			only := cmp.Or(text(origin["extra"]), text(origin["group"]))
			if !isForLinux(text(origin["marker"])) || only != "" && !slices.Contains(p.taken, only) {
				continue
			}
			if origin["workspace"] == true {
				p.remark(Omitted, at, requirement, "it is a member of the workspace: name its folder under pip")
				return
			}
			p.requireFrom(at, dependency, origin, text(origin["index"]))
			return
		}
	}
	p.pipLine(at, requirement)
}

// requireFrom writes a dependency in pip's syntax. uv and Poetry spell its origin alike.
func (p *pyproject) requireFrom(at place, dependency pypi.Dependency, origin map[string]any, indexName string) {
	extras := strings.TrimSuffix("["+dependency.Extras+"]", "[]")
	line := dependency.Name + extras + dependency.Constraint
	switch repository, address, path := text(origin["git"]), text(origin["url"]), text(origin["path"]); {
	case repository != "":
		if user, rest, isSCP := strings.Cut(repository, ":"); isSCP && strings.HasPrefix(user, "git@") {
			repository = "ssh://" + user + "/" + rest
		}
		revision := cmp.Or(text(origin["rev"]), text(origin["tag"]), text(origin["branch"]))
		line = dependency.Name + extras + " @ git+" + strings.TrimPrefix(repository, "git+") + strings.TrimSuffix("@"+revision, "@")
	case address != "":
		line = dependency.Name + extras + " @ " + address
	case path != "":
		line = "./" + path + extras
	case indexName != "":
		p.served[indexName] = appendNew(p.served[indexName], dependency.Name)
	}
	if folder := text(origin["subdirectory"]); folder != "" {
		line += "#subdirectory=" + folder
	}
	if dependency.Environment != "" {
		line += " ; " + dependency.Environment
	}
	p.pipLine(at, line)
}

func (p *pyproject) readIndexes() {
	uv := p.Tool.UV
	for _, entry := range uv.Index {
		if entry.Format == "flat" {
			p.pipLine(p.file.find(entry.URL), "--find-links "+quote(entry.URL))
		} else {
			p.namedIndex(entry.Name, entry.URL, entry.Explicit, entry.Default)
		}
	}
	for _, entry := range p.Tool.Poetry.Source {
		if entry.URL != "" { // PyPI has none
			p.namedIndex(entry.Name, entry.URL, entry.Priority == "explicit", entry.Default || entry.Priority == "default")
		}
	}
	for _, address := range uv.ExtraURLs {
		p.addIndex(p.file.find(address), index{URL: address}, false)
	}
	if uv.IndexURL != "" {
		p.addIndex(p.file.find(uv.IndexURL), index{URL: uv.IndexURL}, true)
	}
	for _, where := range uv.FindLinks {
		p.pipLine(p.file.find(where), "--find-links "+quote(where))
	}
	for _, constraint := range uv.Constraints {
		p.remark(Omitted, p.file.find("constraint-dependencies"), constraint, "put constraints in a file, and name it under pip with -c")
	}
	for _, override := range uv.Overrides {
		p.remark(Omitted, p.file.find("override-dependencies"), override, "the lock keeps every package's own requirements")
	}
}

func (p *pyproject) namedIndex(name, address string, explicit, isDefault bool) {
	entry, at := index{Name: strings.Trim(notInNames.ReplaceAllString(name, "-"), "-"), URL: address}, p.file.find(address)
	if explicit {
		if entry.Packages = p.served[name]; entry.Packages == nil {
			p.remark(Unneeded, at, "the index "+name, "no package of this image comes from it")
			return
		}
	}
	p.addIndex(at, entry, isDefault && !explicit)
}
