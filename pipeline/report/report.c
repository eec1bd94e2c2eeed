#include "pipeline/report/report.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/report/html.h"
#include "pipeline/report/pages.h"
#include "pipeline/run/best.h"

weir_status weir_report_check(const char *folder, weir_error *err) {
    if (weir_study_exists(folder)) return WEIR_OK;
    if (weir_path_exists(weir_path_of("%s/" WEIR_OUT_OF_FOLD_FILE, folder).text))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s holds several runs; name the study, or one such as %s/fold-0", folder,
                         folder);
    weir_run *run = NULL;
    weir_status status = weir_run_open_one(&run, folder, err);
    weir_run_close(run);
    return status;
}

/* A page is passed around, so it shows the folder's name and not where it lies. */
static weir_status write_page(FILE *page, const char *folder, weir_error *err) {
    char whole[PATH_MAX];
    if (!realpath(folder, whole)) return weir_fail_errno(err, "cannot read %s", folder);
    weir_html_begin(page, weir_study_exists(folder) ? "study" : "run", basename(whole));
    WEIR_TRY((weir_study_exists(folder) ? weir_report_study : weir_report_run)(page, folder, err));
    weir_html_end(page);
    return WEIR_OK;
}

weir_status weir_report_write(FILE *page, const char *folder, weir_error *err) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* SVG has no decimal comma. */
    if (!plain) return weir_fail_memory(err);
    locale_t callers = uselocale(plain);
    weir_status status = write_page(page, folder, err);
    uselocale(callers);
    freelocale(plain);
    return status;
}
