#include "tools/web/web.h"

#include "base/alloc.h"
#include "base/process.h"

static void diagnose_fetch(bool wanted, const struct strv *writable, struct health_report *report)
{
    AUTO_FREE char *fetch = NULL;
    AUTO_FREE char *convert = NULL;
    AUTO_FREE char *pdftotext = program_find("pdftotext", writable);
    struct error error;
    if (program_find_helper("stile-fetch", &fetch, &error) < 0 ||
        program_find_helper("stile-convert", &convert, &error) < 0)
        report->add(report, "fetch_url", wanted ? HEALTH_FAILED : HEALTH_NOTICE, error.cause, error.remedy);
    else if (!pdftotext)
        report->add(report, "fetch_url", HEALTH_NOTICE, "pdftotext is missing, so PDFs cannot be read",
                    "Install poppler-utils");
    else
        report->add(report, "fetch_url", HEALTH_OK, "its helpers and pdftotext are installed", NULL);
}

static void diagnose_search(bool wanted, const struct search_policy *search, struct health_report *report)
{
    AUTO_FREE char *key = NULL;
    struct error error;
    if (!search->provider) {
        report->add(report, "search_internet", HEALTH_NOTICE,
                    "no provider is set, so the tool is not offered",
                    "Add to the policy file \"search\": {\"provider\": \"searxng\", \"url\": URL} or "
                    "\"search\": {\"provider\": \"brave\", \"key_file\": PATH}");
    } else if (search_prepare(search, &key, &error) < 0) {
        report->add(report, "search_internet", wanted ? HEALTH_FAILED : HEALTH_NOTICE, error.cause, NULL);
    } else {
        AUTO_FREE char *detail = xformat("%s is set up; it was not contacted", search->provider);
        report->add(report, "search_internet", HEALTH_OK, detail, NULL);
    }
}

void web_diagnose(const struct policy *policy, const struct strv *writable, struct health_report *report)
{
    bool wanted = !policy->network.off && (policy->web || policy->surface == SURFACE_RESEARCH);
    diagnose_fetch(wanted, writable, report);
    diagnose_search(wanted, &policy->search, report);
}
