package templates

import "embed"

// Report holds the html/template files of the report page, in the folder report.
//
//go:embed report
var Report embed.FS
