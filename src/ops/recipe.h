#ifndef CG_RECIPE_H
#define CG_RECIPE_H

enum {
  CG_FROM_OUT = 16,
  CG_FROM_MAILBOX,
  CG_FROM_CLAIM,
  CG_FROM_SITE,
  CG_FROM_NEW
};

#endif
