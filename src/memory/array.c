/* Telling what became of an array that is not live. */
#include "memory/array.h"

bool cg_refuse_array(const cg_Array *a, const char *subject, cg_Error *err) {
  cg_Release release = cg_release_of(a);
  if (!release.scripts)
    return cg_fail(err, "%s was %s", subject,
                   a->storage && a->storage->revoked ? "revoked by the host"
                                                     : "freed");
  cg_set_error(err, "%s was ", subject);
  if (release.site)
    cg_append(err, "made at %s:%u, and ",
              cg_site_script(release.scripts, release.site).text,
              (unsigned)release.site);
  cg_append(err, "released when its fused function returned; to use it later, "
                 "return it or pass it to cg.keep");
  return false;
}
