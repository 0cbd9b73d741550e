package manual

import (
	"fmt"
	"slices"
	"strings"
)

func man(pages []page) string {
	var b strings.Builder
	program := pages[0]
	fmt.Fprintf(&b, ".TH %s 8 \"\" Highwater \"System Administration\"\n.nh\n.ad l\n", strings.ToUpper(program.Name))
	fmt.Fprintf(&b, ".SH NAME\n%s \\- %s\n.SH SYNOPSIS\n\\fB%s\\fR [\\fIOPTIONS\\fR]", program.Name, roff(program.Usage), roff(program.Name))
	if len(program.children) > 0 {
		b.WriteString(" [\\fICOMMAND\\fR]")
	}
	b.WriteString("\n")
	if program.Description != "" {
		fmt.Fprintf(&b, ".SH DESCRIPTION\n%s\n", roff(program.Description))
	}
	b.WriteString(".SH OPTIONS\n")
	manOptions(&b, program.options)
	if len(program.children) > 0 {
		b.WriteString(".SH COMMANDS\n")
	}
	for _, p := range pages[1:] {
		fmt.Fprintf(&b, ".SS %s\n%s\n", roff(strings.TrimSpace(p.path+" "+p.ArgsUsage)), roff(p.Usage))
		if p.Description != "" {
			fmt.Fprintf(&b, ".PP\n%s\n", roff(p.Description))
		}
		manOptions(&b, p.options)
	}

	settings, doc := "agent", "highwater"
	if program.Name == "highwater-server" {
		settings, doc = "server", program.Name
	}
	fmt.Fprintf(&b, ".SH FILES\n.TP\n.I /etc/highwater/%s.yaml\nThe %[1]s's settings.\n.TP\n.I /usr/share/doc/%s/README.md\nThe manual.\n",
		settings, roff(doc))
	others := slices.DeleteFunc([]string{"agentctl", "highwater-agent", "highwater-server", "lvm"},
		func(name string) bool { return name == program.Name })
	fmt.Fprintf(&b, ".SH SEE ALSO\n\\fB%s\\fR(8)\n", strings.Join(others, "\\fR(8), \\fB"))
	return b.String()
}

func manOptions(b *strings.Builder, options []option) {
	for _, o := range options {
		fmt.Fprintf(b, ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", roff(strings.Join(o.names, ", ")), roff(o.value), roff(o.usage))
	}
}

// roff keeps text from being read as a request or an escape.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "'", `\(aq`, "\n", "\n\\&").Replace(text)
}
