package recipes

import (
	"net/url"
	"path"
	"regexp"
	"strings"

	"deps.dev/util/pypi"
	pep440 "github.com/aquasecurity/go-pep440-version"
)

const buildWheel = "build a wheel of it with pip wheel, and name the wheel's folder in find_links"

var (
	hashOption = regexp.MustCompile(` --hash[ =](\w+):(\S+)`)
	// direct matches "NAME[EXTRAS] @ LOCATION ; MARKER", where all but the location is optional.
	direct    = regexp.MustCompile(`^(?:([\w.-]+) ?(?:\[([^\]]*)\])? ?@ ?)?([\w+]+:\S+|[./\\$]\S*|\S+\.(?:whl|zip|tar\.gz))(?: ?; (.*))?$`)
	hasExtras = matching(`[\w., -]*`)
	// The PEP 440 library also takes "1.0", "=1.0" and "||", which pip does not.
	isSpecifier = matching(`((===?|~=|!=|<=?|>=?)[\w.*+!-]+,?)*`)
)

func (d *decoder) requirement(line string, source pipSource) {
	requirement := Requirement{Constraint: source.constraint, Where: source.where}
	for _, hash := range hashOption.FindAllStringSubmatch(line, -1) {
		digits := strings.ToLower(hash[2])
		if hash[1] != "sha256" || !sha256Form.valid(digits) {
			d.fail(source.where, "a hash here is not a SHA-256").fix("write --hash=sha256: and 64 hex digits")
			return
		}
		requirement.SHA256 = append(requirement.SHA256, digits)
	}
	line = hashOption.ReplaceAllString(line, "")
	if parts := direct.FindStringSubmatch(line); parts != nil {
		requirement.Extras, requirement.Marker = parts[2], parts[4]
		if !requirement.setWheel(location(source.dir, parts[3])) {
			d.fail(source.where, "%q is not a wheel, and building from source is not supported by this release", withoutCredentials(line)).fix(buildWheel)
		}
	} else if !requirement.setDependency(line) {
		d.fail(source.where, "%q is not a requirement", withoutCredentials(line)).
			fix(`write NAME, NAME==1.2 or NAME[EXTRA]>=1,<2, one to an entry; inside a YAML [list], put quotes around it`)
	}
	d.recipe.Requirements = append(d.recipe.Requirements, requirement)
}

func (r *Requirement) setWheel(where string) bool {
	where, fragment, _ := strings.Cut(where, "#")
	if digits, found := strings.CutPrefix(fragment, "sha256="); found {
		r.SHA256 = append(r.SHA256, digits)
	}
	address, _, _ := strings.Cut(where, "?")
	file, err := url.PathUnescape(path.Base(address))
	if err != nil || !wheelForm.valid(file) {
		return false
	}
	wheel, err := pypi.ParseWheelName(file)
	if err != nil {
		return false
	}
	r.Name, r.Wheel, r.Specifier = pypi.CanonPackageName(wheel.Name), where, "=="+strings.Split(file, "-")[1]
	return hasExtras(r.Extras)
}

func (r *Requirement) setDependency(line string) bool {
	dependency, err := pypi.ParseDependency(line)
	if err != nil {
		return false
	}
	r.Name, r.Extras, r.Marker = dependency.Name, dependency.Extras, dependency.Environment
	r.Specifier = strings.ReplaceAll(dependency.Constraint, " ", "")
	if r.Specifier != "" {
		_, err = pep440.NewSpecifiers(r.Specifier)
	}
	return err == nil && packageForm.valid(r.Name) && hasExtras(r.Extras) && isSpecifier(r.Specifier)
}
