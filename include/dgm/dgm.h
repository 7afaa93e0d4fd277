#pragma once

// All of dgm::dgm. Reading and writing users' files is dgm::tables, under <dgm/tables/>.

#include "dgm/columns/table_model.h"
#include "dgm/core/error.h"
#include "dgm/distributions/standard_normal.h"
#include "dgm/flows/chain.h"
#include "dgm/flows/conditioned.h"
#include "dgm/flows/flow.h"
#include "dgm/flows/inverted.h"
#include "dgm/flows/linear.h"
#include "dgm/flows/permutation.h"
#include "dgm/flows/stacked.h"
#include "dgm/io/model_file.h"
#include "dgm/models/builtins.h"
#include "dgm/train/train.h"
