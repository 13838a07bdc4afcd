package convert

import (
	"regexp"
	"strings"
)

var (
	patchNumber = regexp.MustCompile(`^([=<>~^!]*)\s*(\d+\.\d+)(?:\.(\d+|\*))?`)
	clauseBreak = regexp.MustCompile(`\s*,\s*`)
)

// pythonRange restates a range in minor versions, which are what a recipe chooses among.
func pythonRange(text string) string {
	var clauses []string
	for _, clause := range clauseBreak.Split(strings.TrimSpace(text), -1) {
		parts := patchNumber.FindStringSubmatch(clause)
		switch {
		case parts == nil || parts[3] == "" && parts[1] != ">":
			clauses = append(clauses, clause)
		case parts[1] == "!=" && parts[3] != "*":
		case parts[1] == ">":
			clauses = append(clauses, ">="+parts[2])
		case parts[1] == "<" && parts[3] != "0":
			clauses = append(clauses, "<="+parts[2])
		case strings.Trim(parts[1], "=~") == "":
			clauses = append(clauses, parts[2])
		default:
			clauses = append(clauses, parts[1]+parts[2])
		}
	}
	return strings.Join(clauses, ",")
}

// setPython keeps the minor version, since the patch number comes with the base.
func (d *draft) setPython(at place, version string) {
	minor := pythonRange(version)
	if strings.Count(version, ".") == 2 && isNumber(strings.ReplaceAll(strings.TrimLeft(version, "="), ".", "")) {
		d.remark(Changed, at, "Python "+version, "only the minor version can be chosen")
	}
	d.carry(at, "Python "+version, func(r *document) { r.Python = minor })
}
