package recipes

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"deps.dev/util/pypi"
)

// uvLock is what a recipe takes from uv.lock.
type uvLock struct{ Package []uvPackage }

type uvPackage struct {
	Name, Version string
	Source        uvOrigin
	Markers       []string `toml:"resolution-markers"`
	Dependencies  []uvEdge
	Optional      map[string][]uvEdge `toml:"optional-dependencies"`
	Groups        map[string][]uvEdge `toml:"dev-dependencies"`
	Sdist         uvFile
	Wheels        []uvFile
}

type uvOrigin struct{ Registry, Git, URL, Subdirectory, Path, Directory, Editable, Virtual string }

type uvFile struct{ Hash string }

// uvEdge has a version and a source only where the lock has several of that name.
type uvEdge struct {
	Name, Version, Marker string
	Source                uvOrigin
	Extra                 []string
}

// pinFromUVLock makes a constraint of each locked package that the project needs, and a
// requirement of those that no index serves. It returns the names of the latter.
func (r projectReader) pinFromUVLock() map[string]bool {
	var lock uvLock
	dir, located := r.findUVLock(&lock), map[string]bool{}
	where := filepath.Join(r.recipe.Dir(), dir, "uv.lock") + ":1:1"
	root := slices.IndexFunc(lock.Package, func(p uvPackage) bool {
		folder := cmp.Or(p.Source.Editable, p.Source.Virtual, p.Source.Directory)
		return p.Name == r.recipe.Project.Name && folder != ""
	})
	if root < 0 {
		if len(lock.Package) > 0 && dir == r.from.dir {
			r.fail(where, "this lock is not of the project %q", r.recipe.Project.Name).fix("run uv lock")
		}
		return nil
	}
	markers := lock.reach(r.rootEdges(lock.Package[root]))
	for i, p := range lock.Package {
		marker, needed := markers[i]
		pin := Requirement{Name: p.Name, Marker: marker, Where: where}
		switch location, subdirectory := p.Source.location(); {
		case !needed || i == root || p.Source.Virtual != "":
		case location != "":
			located[p.Name], pin.SHA256 = true, p.hashes()
			r.addLocated(pin, location, subdirectory, dir)
		default:
			pin.Specifier, pin.SHA256, pin.Constraint, pin.Marker = "=="+p.Version, p.hashes(), true, lock.fork(p, marker)
			r.recipe.Requirements = append(r.recipe.Requirements, pin)
		}
	}
	return located
}

func (r projectReader) rootEdges(root uvPackage) []uvEdge {
	edges := slices.Clone(root.Dependencies)
	for _, extra := range r.recipe.Project.Extras {
		edges = append(edges, root.Optional[pypi.CanonPackageName(extra)]...)
	}
	for _, group := range r.recipe.Project.Groups {
		edges = append(edges, root.Groups[pypi.CanonPackageName(group)]...)
	}
	return edges
}

// reach finds the packages that edges lead to. It gives each one's position, with the marker of the edges to it.
func (l uvLock) reach(edges []uvEdge) map[int]string {
	type part struct {
		at    int
		extra string
	}
	markers, followed := map[int]string{}, map[part]bool{}
	for ; len(edges) > 0; edges = edges[1:] {
		edge := edges[0]
		at := slices.IndexFunc(l.Package, func(p uvPackage) bool {
			return p.Name == edge.Name && (edge.Source == uvOrigin{} || p.Source == edge.Source && p.Version == cmp.Or(edge.Version, p.Version))
		})
		if at < 0 || !l.applies(edge) {
			continue
		}
		if earlier, seen := markers[at]; !seen || edge.Marker == "" {
			markers[at] = edge.Marker
		} else if earlier != "" && earlier != edge.Marker {
			markers[at] = earlier + " or " + edge.Marker
		}
		for _, extra := range append([]string{""}, edge.Extra...) {
			if !followed[part{at, extra}] && extra == "" {
				edges = append(edges, l.Package[at].Dependencies...)
			} else if !followed[part{at, extra}] {
				edges = append(edges, l.Package[at].Optional[extra]...)
			}
			followed[part{at, extra}] = true
		}
	}
	return markers
}

// applies leaves out an edge that chooses among versions by uv's markers for conflicting extras, which are not PEP 508's.
// The project's own edges to those versions have no such marker.
func (l uvLock) applies(edge uvEdge) bool {
	return edge.Source == uvOrigin{} || !strings.Contains(edge.Marker, "extra ")
}

// fork is the marker under which a pin holds. The only version of a package holds everywhere.
func (l uvLock) fork(p uvPackage, edges string) string {
	if !slices.ContainsFunc(l.Package, func(other uvPackage) bool {
		return other.Name == p.Name && (other.Version != p.Version || other.Source != p.Source)
	}) {
		return ""
	}
	if forks := strings.Join(p.Markers, " or "); forks != "" && !strings.Contains(forks, "extra ") {
		return forks
	}
	return edges
}

// location spells a source that is not an index as pip does.
func (o uvOrigin) location() (where, subdirectory string) {
	address, err := url.Parse(o.Git)
	if o.Git == "" || err != nil {
		return cmp.Or(o.URL, o.Path, o.Directory, o.Editable), o.Subdirectory
	}
	repository, _, _ := strings.Cut(strings.TrimSuffix(o.Git, "#"+address.Fragment), "?")
	return "git+" + repository + "@" + address.Fragment, address.Query().Get("subdirectory")
}

// hashes keep a public package from standing in for a private one of the same name and version.
// PyTorch's index is left out, since PyPI serves the same builds as other files.
func (p uvPackage) hashes() (all []string) {
	if torchIndex.MatchString(p.Source.Registry) {
		return nil
	}
	for _, file := range append(slices.Clone(p.Wheels), p.Sdist) {
		if digits, found := strings.CutPrefix(file.Hash, "sha256:"); found {
			all = append(all, digits)
		}
	}
	return all
}
