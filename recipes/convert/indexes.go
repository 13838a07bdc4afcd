package convert

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/imgsmith/imgsmith/internal/versions"
	"github.com/imgsmith/imgsmith/recipes"
)

var (
	torchIndex = regexp.MustCompile(`^https?://download\.pytorch\.org/whl/(?:(cu\d+|cpu|rocm[\d.]+)(?:/|/torch_stable\.html)?|torch_stable\.html|torch(?:vision|audio)?/?)?$`)
	publicPyPI = regexp.MustCompile(`^https://pypi\.(python\.)?org/simple/?$`)
	notInNames = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// noteTorchBuild records the CUDA of a build such as cu118.
func (d *draft) noteTorchBuild(at place, variant string) {
	switch cuda := versions.CUDAOf(variant); {
	case cuda != "":
		d.pip.cuda, d.pip.cudaAt = cuda, at
	case variant != "" && variant != "auto":
		d.remark(Changed, at, "torch's "+variant+" build", "imgsmith makes CUDA images, so it takes a CUDA build")
	}
}

// isTorchIndex takes the build from an address of PyTorch's. The lock adds that index itself, for torch alone.
func (d *draft) isTorchIndex(at place, address string) bool {
	parts := torchIndex.FindStringSubmatch(address)
	if parts != nil {
		d.noteTorchBuild(at, parts[1])
	}
	return parts != nil
}

func (d *draft) addIndex(at place, entry index, isMain bool) {
	if d.isTorchIndex(at, entry.URL) || publicPyPI.MatchString(entry.URL) && d.pip.main == nil && entry.Packages == nil {
		return
	}
	if bare := withoutLogin(entry.URL); bare != entry.URL {
		entry.URL = bare
		if parsed, err := url.Parse(bare); err == nil {
			entry.Name = cmp.Or(entry.Name, notInNames.ReplaceAllString(parsed.Hostname(), "-"))
		}
		variable := "UV_INDEX_" + strings.ToUpper(notInNames.ReplaceAllString(entry.Name, "_"))
		d.remark(Changed, at, bare, "its credentials were removed: set %[1]s_USERNAME and %[1]s_PASSWORD", variable)
	}
	others := d.pip.indexes()
	if slices.ContainsFunc(others, func(other index) bool { return other.URL == entry.URL && slices.Equal(other.Packages, entry.Packages) }) {
		return
	}
	if entry.Name != "" && slices.ContainsFunc(others, func(other index) bool { return other.Name == entry.Name }) {
		entry.Name = ""
	}
	switch loaded := d.carry(at, entry.URL, func(r *document) { r.Indexes = []index{entry} }); {
	case loaded == nil:
	case isMain && d.pip.main == nil:
		d.pip.main = &entry
	default:
		d.pip.extra = append(d.pip.extra, entry)
	}
}

// noteScope follows a pip command, since an index that one names does not replace the default for the others.
func (p *pipState) noteScope(earlierMain *index, arguments []argument, installed bool) {
	namesIndex := slices.ContainsFunc(arguments, func(a argument) bool { return a.option == "--index-url" || a.option == "--default-index" })
	switch {
	case p.main != earlierMain:
		p.mainIsOwn = true
	case installed && !namesIndex && (p.main == nil || p.mainIsOwn):
		p.needsDefault = true
	}
}

// indexes puts the extra indexes first, as uv does, so that a public package cannot shadow a private one.
func (p pipState) indexes() []index {
	switch {
	case p.noIndex:
		return []index{}
	case p.main == nil && p.extra == nil:
		return nil
	case p.mainIsOwn && p.needsDefault:
		return append(slices.Clone(p.extra), *p.main, index{URL: recipes.DefaultIndex})
	default:
		return append(slices.Clone(p.extra), *cmp.Or(p.main, &index{URL: recipes.DefaultIndex}))
	}
}

func (d *draft) addFindLinks(at place, where string, find finder) {
	if d.isTorchIndex(at, where) {
		return
	}
	if bare := withoutLogin(where); bare != where {
		d.remark(Changed, at, bare, "its credentials were removed: put them in .netrc")
		where = bare
	}
	if where = strings.TrimPrefix(where, "file://"); !strings.Contains(where, "://") {
		path, found := find(where)
		if !found {
			d.remark(Omitted, at, "--find-links "+where, "there is no such folder")
			return
		}
		where = d.relative(path)
	}
	d.carry(at, where, func(r *document) { r.FindLinks = appendNew(r.FindLinks, where) })
}
